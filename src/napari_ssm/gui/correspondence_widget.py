"""The Correspondence widget: from Surface layers, Labels layers or a cohort to aligned shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import napari
import numpy as np
from magicgui.widgets import CheckBox, FileEdit, LineEdit
from napari.layers import Labels, Layer, Points, Surface

from ..batch.shapes import write_correspondence
from ..correspondence.register import Correspondence, correspond
from ..correspondence.shapes import shapes_of
from ..errors import SsmError
from ..geometry.mesh import joined
from ..geometry.transforms import apply, translation
from ..geometry.volume import Structure
from ..io.cohort import read_cohort
from ..io.files import file_safe
from ..options import CorrespondOptions
from ..progress import Progress
from . import space, views
from .controls import (
    OptionsForm,
    Section,
    ask_folder,
    button,
    chosen,
    column,
    enable,
    fill,
    layer_list,
    row,
    table,
)
from .inputs import folder_in, is_shape, names_in, shapes_in
from .panel import Panel
from .tasks import Tasks
from .workspace import unwrapped, workspace_of

_MOST_SHOWN = 36


class CorrespondenceWidget(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        self._viewer = viewer = unwrapped(napari_viewer)
        self._workspace = workspace_of(viewer)
        self._layer: Surface | None = None
        self.layers = layer_list(
            viewer,
            lambda x: is_shape(x, Surface, Labels),
            "Layers",
            "One Surface or Labels layer for each case.",
            "many",
        )
        self.cohort = FileEdit(
            mode="d", label="or cohort", tooltip="A folder with labels/ and dseg.tsv."
        )
        self.structures = LineEdit(
            label="Structures", tooltip="Names with commas between; empty for all."
        )
        self.landmarks = layer_list(
            viewer,
            lambda x: is_shape(x, Points),
            "Landmarks",
            "Optional: one Points layer for each shape, in the same order.",
            "many",
        )
        self.form = OptionsForm(CorrespondOptions)
        self.run_button = button(
            "Correspond", "Align the shapes, and deform one template onto each.", self.run
        )
        self.save_button = button(
            "Save meshes…",
            "Write each case's meshes to a folder.",
            lambda: self.save(ask_folder("Output folder")),
        )
        self.overlay = CheckBox(
            text="On top of each other", tooltip="Otherwise side by side, worst first."
        )
        self.tasks = Tasks(
            self.refresh, "Select layers or choose a cohort folder, then press Correspond."
        )
        self.table = table("Mean distance in mm between each shape and its corresponded mesh.", 190)
        parts = [
            column(self.layers, self.cohort, self.structures, labels=True),
            row(self.run_button, self.save_button),
            self.tasks,
            self.overlay,
            self.table,
            Section("Advanced", self.landmarks, *self.form.controls.values()),
        ]
        super().__init__(viewer, self.tasks, parts, [self.layers, self.landmarks])
        self.layers.changed.connect(self.refresh)
        self.cohort.changed.connect(self.refresh)
        self.overlay.changed.connect(self._show)
        self.refresh()

    def refresh(self) -> None:
        lacks = (
            ""
            if self.layers.value or folder_in(self.cohort)
            else "Select layers, or choose a cohort folder."
        )
        enable(self.run_button, "Still working." if self.tasks.busy else lacks)
        enable(
            self.save_button,
            "" if self._workspace.correspondence else "Correspond some shapes first.",
        )

    def run(self) -> None:
        self.tasks.guarded(self._run)

    def _run(self) -> None:
        layers, marks, everything = (
            chosen(self.layers),
            chosen(self.landmarks),
            list(self._viewer.layers),
        )
        options, folder, names = (
            self.form.value,
            folder_in(self.cohort),
            names_in(self.structures),
        )
        if marks and len(marks) != len(layers):
            raise SsmError(
                f"Select one Points layer for each shape: {len(layers)}, not {len(marks)}."
            )
        pairs = zip(layers, marks, strict=False)
        landmarks = {a.name: apply(space.to_scanner(b, everything), b.data) for a, b in pairs}

        def work(progress: Progress) -> tuple[Correspondence, Sequence[Structure]]:
            if layers or folder is None:
                shapes, structures = shapes_in(layers, everything, names, progress)
            else:
                cohort = read_cohort(folder).only(names)
                sources.update(cohort.sources)
                shapes, structures = shapes_of(cohort, progress), list(cohort.structures.values())
            return correspond(replace(shapes, landmarks=landmarks), options, progress), structures

        files = {x.name: space.kept(x, "volume") for x in layers}
        sources = {name: volume.path for name, volume in files.items() if volume and volume.path}
        self.tasks.run(work, lambda result: self._done(result, sources))

    def save(self, folder: Path | None) -> None:
        if folder and self._workspace.correspondence:
            found, structures = self._workspace.correspondence
            known = self._workspace.sources
            sources = {c: known.get(c, Path(file_safe(c))) for c in (*found.cases, *found.skipped)}
            self.tasks.run(
                lambda _: write_correspondence(found, structures, sources, folder),
                lambda _: self.tasks.say(f"Saved the meshes in {folder}."),
            )

    def _done(
        self, result: tuple[Correspondence, Sequence[Structure]], sources: dict[str, Path]
    ) -> None:
        found, self._workspace.sources = result[0], sources
        self._workspace.correspondence = found, tuple(result[1])
        self._workspace.changed.emit()
        rows = [(case, f"{found.residual_mm[case]:.2f}") for case in _worst_first(found)]
        fill(self.table, ("Case", "Residual mm"), rows)
        skipped = "".join(
            f" Skipped {case}: {cause}" for case, cause in list(found.skipped.items())[:5]
        )
        self.tasks.say(f"Corresponded {len(found.cases)} shapes; a colour marks a vertex.{skipped}")
        self._show()
        self.refresh()

    def _show(self) -> None:
        if self._workspace.correspondence is None:
            return
        found = self._workspace.correspondence[0]
        cases, template = _worst_first(found)[:_MOST_SHOWN], joined(found.templates.values())
        size = np.ptp(template.bounds, axis=0)
        # Lay the shapes out in the plane of their two longest axes, and look along the third.
        depth, across, down = np.argsort(size)
        columns = int(np.ceil(np.sqrt(len(cases) * size[down] / size[across])))
        steps = np.zeros((len(cases), 3))
        if not self.overlay.value:
            steps[:, down], steps[:, across] = np.divmod(np.arange(len(cases)), columns)
        shapes = (joined(found.aligned(case).values()) for case in cases)
        mesh = joined(
            shape.moved(translation(-1.25 * size * step))
            for shape, step in zip(shapes, steps, strict=True)
        )
        bands = 0.55 + 0.45 * np.sin(2.5 * np.pi * (template.vertices - template.bounds[0]) / size)
        colours = np.tile(bands, (len(cases), 1))
        if self._layer in self._viewer.layers:
            self._viewer.layers.remove(self._layer)
        data, settings, kind = space.mesh_layer(mesh, "Corresponded shapes", self._viewer.layers)
        self._layer = Layer.create(
            data, settings | {"vertex_colors": colours, "contrast_limits": (0, 1)}, kind
        )
        self._layer.metadata[space.KEY]["helper"] = True
        views.show_alone(self._viewer, self._layer, 2 - int(depth), 2 - int(down))


def _worst_first(found: Correspondence) -> list[str]:
    return sorted(found.cases, key=lambda case: -found.residual_mm[case])
