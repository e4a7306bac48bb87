"""A small matplotlib chart in the colours of napari's theme."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from magicgui.widgets import Container
from napari.components import ViewerModel
from napari.utils.theme import get_theme
from psygnal import Signal


class Chart(Container):
    """It takes no room, and matplotlib is not imported, until something is drawn."""

    clicked = Signal(float, float)

    def __init__(self, viewer: ViewerModel, tooltip: str, height: int = 150) -> None:
        super().__init__(labels=False, tooltip=tooltip)
        self.margins = (0, 0, 0, 0)
        self._viewer, self._height = viewer, height
        self.canvas: Any = None

    def draw(self, paint: Callable[[Any], object]) -> None:
        """Replace the chart by what `paint` draws on new axes."""
        from matplotlib import rc_context
        from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
        from matplotlib.figure import Figure

        if self.canvas is None:
            self.canvas = FigureCanvasQTAgg(Figure(layout="constrained"))
            self.canvas.setFixedHeight(self._height)
            self.canvas.mpl_connect("button_press_event", self._on_press)
            self.native.layout().addWidget(self.canvas)
        theme = get_theme(self._viewer.theme)
        ink, paper = theme.text.as_hex(), theme.background.as_hex()
        inked = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")
        with rc_context({**dict.fromkeys(inked, ink), "axes.facecolor": paper, "font.size": 8}):
            self.canvas.figure.clear()
            self.canvas.figure.set_facecolor(paper)
            paint(self.canvas.figure.add_subplot())
            for axes in self.canvas.figure.axes:
                axes.tick_params(colors=ink, labelsize=7)
        self.canvas.draw_idle()

    def _on_press(self, event: Any) -> None:
        if event.inaxes:
            self.clicked.emit(event.xdata, event.ydata)
