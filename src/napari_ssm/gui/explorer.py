"""Mode sliders that drive a live Surface layer."""

from __future__ import annotations

import time

import numpy as np
from magicgui.widgets import CheckBox, Container, SpinBox
from napari.components import ViewerModel
from napari.layers import Surface
from qtpy.QtCore import QTimer

from ..geometry.transforms import Array, apply
from ..model import Model
from ..shape.limits.box import LIMIT_SD
from . import space, views
from .controls import button, column, mode_sliders, row
from .drawing import Drawing, index_values, structure_colours
from .variance_plot import VariancePlot

_SLIDERS = 6
_PERIOD_S = 3.0


class Explorer(Container):
    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer, self._rng = viewer, np.random.default_rng()
        self.model: Model | None = None
        self.layer: Surface | None = None
        self.scores: Array = np.empty(0)
        self._moving = 0
        self.sliders = mode_sliders(_SLIDERS)
        self.first = SpinBox(
            min=1, value=1, label="From mode", tooltip="The mode that the first slider moves."
        )
        self.mean_button = button(
            "Mean", "Set every mode to 0.", lambda: self.set_scores(0 * self.scores)
        )
        self.random_button = button("Random", "Draw a plausible shape.", self._sample)
        self.animate = CheckBox(
            text="Animate", tooltip="Swing the mode that was moved last through ±3 SD."
        )
        self.plot = VariancePlot()
        self._rows = column(*self.sliders, self.first, labels=True)
        super().__init__(
            widgets=[self._rows, row(self.mean_button, self.random_button, self.animate)],
            labels=False,
        )
        self.margins = (0, 0, 0, 0)
        self.native.layout().addWidget(self.plot)
        self.hide()
        self._timer = QTimer(self.native)
        self._timer.timeout.connect(self._swing)
        self.animate.changed.connect(lambda on: self._timer.start(40) if on else self._timer.stop())
        self.first.changed.connect(lambda: self.set_scores(self.scores))
        for n, slider in enumerate(self.sliders):
            slider.changed.connect(lambda sd, n=n: self._move(self.first.value - 1 + n, sd))

    def show_model(self, model: Model) -> None:
        self.model, shape = model, model.shape
        if self.layer in self._viewer.layers:
            self._viewer.layers.remove(self.layer)
        self.layer, self._moving, self.scores = None, 0, np.zeros(shape.modes)
        self.plot.shares = shape.variances / max(shape.total_variance, 1e-30)
        self.first.max, self.first.value = max(1, shape.modes - _SLIDERS + 1), 1
        self.set_scores(self.scores)
        self.plot.update()
        self.show()

    def set_scores(self, scores: Array) -> None:
        self.scores = scores
        for mode, slider in enumerate(self.sliders, self.first.value - 1):
            slider.label, slider.enabled = f"Mode {mode + 1}", mode < len(scores)
            with slider.changed.blocked():
                slider.value = scores[mode] if mode < len(scores) else 0
        self._draw()

    def _move(self, mode: int, sd: float) -> None:
        self._moving, self.scores[mode] = mode, sd
        self._draw()

    def _sample(self) -> None:
        if self.model:
            self.set_scores(self.model.shape.sample(self._rng))

    def _swing(self) -> None:
        if self.layer not in self._viewer.layers or not len(self.scores):
            self.animate.value = False
            return
        self.scores[self._moving] = LIMIT_SD * np.sin(2 * np.pi * time.monotonic() / _PERIOD_S)
        self.set_scores(self.scores)

    def _draw(self) -> None:
        if (model := self.model) is None:
            return
        if self.layer is not None and self.layer in self._viewer.layers:
            grid = space.kept(self.layer, "placement").grid
            self.layer.vertices = apply(grid.inverse, model.shape.instance(self.scores))
            return
        placement = space.reference(self._viewer.layers) or space.Placement.in_mm(space.UPRIGHT)
        meshes = model.shape.meshes(self.scores)
        self.layer = Surface(
            Drawing(meshes, index_values(meshes, model.structures), placement.grid).whole,
            name=f"{model.about.name} shape",
            colormap=structure_colours(model.structures),
            contrast_limits=(0, len(model.structures)),
            shading="smooth",
            **placement.settings(helper=True, model=model),
        )
        views.show_alone(self._viewer, self.layer)
