"""Opening a scan, labels or a mesh from a widget, off the GUI thread."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from magicgui.widgets import LineEdit
from napari.components import ViewerModel
from napari.layers import Layer

from .controls import Question, ask_folder, button
from .readers import layer_data, read_file
from .tasks import Tasks


class Opener:
    """Its `controls` say what a file leaves open."""

    def __init__(self, viewer: ViewerModel, tasks: Tasks, question: Question) -> None:
        self._viewer, self._tasks, self._question = viewer, tasks, question
        self.axes = LineEdit(
            label="Axes point to", tooltip="Such as RAS, for a file or layer that does not say."
        )
        dicom = button(
            "Open DICOM folder…",
            "Open a folder with one series.",
            lambda: self.open(ask_folder("DICOM series")),
        )
        self.controls = [self.axes, dicom]

    def open(self, path: Path | None, then: Callable[[], object] | None = None) -> None:
        if path is None:
            return
        axes, layers = self.axes.value.strip() or None, list(self._viewer.layers)

        def opened(data: Any) -> None:
            self._viewer.add_layer(Layer.create(*data))
            self._tasks.say("Press Fit." if data[2] == "image" else "")
            if then:
                then()

        self._tasks.run(lambda _: layer_data(read_file(path, axes), path, layers), opened)
