"""The Shape model widget: build, explore, train, save and load a model."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import napari
from magicgui.widgets import ComboBox, FileEdit, LineEdit
from napari.layers import Labels, Surface

from ..archives.models import bundled_models, load_model, save_model
from ..correspondence.register import correspond
from ..correspondence.shapes import shapes_of
from ..editing.autosave import autosave_folder
from ..errors import SsmError
from ..io.cohort import read_cohort
from ..io.files import PathLike
from ..model import Model
from ..options import ShapeOptions, TrainOptions
from ..progress import Progress
from ..training import accuracy_report, shapes_only, train_model
from .controls import (
    OptionsForm,
    Section,
    ask_file,
    ask_target,
    button,
    chosen,
    column,
    enable,
    layer_list,
    row,
)
from .explorer import Explorer
from .inputs import cohort_in, folder_in, is_shape, names_in, shapes_in
from .panel import Panel
from .tasks import Tasks
from .workspace import unwrapped, workspace_of


class ShapeModelWidget(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        self._viewer = viewer = unwrapped(napari_viewer)
        self._workspace = workspace_of(viewer)
        tip = "Surface or Labels layers. With none and no cohort: the last correspondence."
        self.layers = layer_list(
            viewer, lambda x: is_shape(x, Surface, Labels), "Layers", tip, "many"
        )
        self.cohort = FileEdit(
            mode="d", label="or cohort", tooltip="A folder with images/, labels/ and dseg.tsv."
        )
        self.structures = LineEdit(
            label="Structures", tooltip="Names with commas between; empty for all."
        )
        self.build_button = button(
            "Build from shapes",
            "Procrustes and PCA; takes seconds.",
            lambda: self.tasks.guarded(self._build),
        )
        self.train_button = button(
            "Train on scans",
            "Also learn to find and fit the shapes; takes minutes.",
            lambda: self.tasks.guarded(self._train),
        )
        self.bundled = ComboBox(
            choices=[("Bundled…", ""), *((name, name) for name in bundled_models())],
            tooltip="Explore a bundled model.",
        )
        self.open_button = button(
            "Open…",
            "Open a .ssm file, or Statismo's .h5 or .h5.json.",
            lambda: self.open(ask_file("Open a model", "*.ssm *.h5 *.h5.json")),
        )
        self.save_button = button(
            "Save…",
            "Save the model as a .ssm file.",
            lambda: self.save(ask_target("Save the model", Path("model.ssm"))),
        )
        self.form = OptionsForm(TrainOptions)
        self.tasks = Tasks(
            self.refresh, "Open a model, or choose shapes or a cohort to make one from."
        )
        self.explorer = Explorer(viewer)
        parts = [
            row(self.bundled, self.open_button, self.save_button),
            column(self.layers, self.cohort, self.structures, labels=True),
            row(self.build_button, self.train_button),
            self.tasks,
            self.explorer,
            Section("Advanced", *self.form.controls.values()),
        ]
        super().__init__(viewer, self.tasks, parts, [self.layers])
        self.bundled.changed.connect(lambda name: self.open(name or None))
        for signal in (self.layers.changed, self.cohort.changed, self._workspace.changed):
            signal.connect(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        busy, layers, folder = (
            "Still working." * self.tasks.busy,
            self.layers.value,
            folder_in(self.cohort),
        )
        shapes = layers or folder or self._workspace.correspondence
        scans = all(isinstance(layer, Labels) for layer in layers) if layers else folder
        enable(
            self.build_button,
            busy or ("" if shapes else "Select layers, choose a cohort, or correspond shapes."),
        )
        enable(
            self.train_button,
            busy or ("" if scans else "Choose a cohort, or select Labels layers."),
        )
        enable(
            self.save_button, "" if self.explorer.model else "Build, train or open a model first."
        )

    def open(self, source: PathLike | None) -> None:
        if source:
            self.tasks.run(lambda _: load_model(source), self._show)

    def save(self, path: Path | None) -> None:
        if path and (model := self.explorer.model):
            saved = replace(
                model, about=replace(model.about, name=path.stem, source=str(path.absolute()))
            )

            def done(_: object) -> None:
                self.explorer.model = saved
                self._workspace.add_model(saved)
                self.tasks.say(f"Saved {path}.")

            self.tasks.run(lambda _: save_model(saved, path), done)

    def _build(self) -> None:
        layers, everything, folder = (
            chosen(self.layers),
            list(self._viewer.layers),
            folder_in(self.cohort),
        )
        options, names, last = (
            self.form.value,
            names_in(self.structures),
            self._workspace.correspondence,
        )

        def work(progress: Progress) -> Model:
            if layers:
                shapes, structures = shapes_in(layers, everything, names, progress)
            elif folder:
                cohort = read_cohort(folder).only(names)
                shapes, structures = shapes_of(cohort, progress), list(cohort.structures.values())
            elif last:
                shapes, structures = None, list(last[1])
            else:
                raise SsmError("Select layers, choose a cohort, or correspond shapes first.")
            if shapes is None:
                assert last is not None
                cases, skipped = last[0].cases, last[0].skipped
            else:
                cases, skipped = shapes.cases, shapes.skipped
                cases = cases if shapes.correspond else correspond(shapes, options, progress).cases
            model = shapes_only(list(cases.values()), ShapeOptions(variance=options.variance))
            return replace(
                model,
                structures=tuple(structures),
                provenance={**model.provenance, "skipped": dict(skipped)},
            )

        self.tasks.run(work, self._show)

    def _train(self) -> None:
        layers, everything, folder = (
            chosen(self.layers),
            list(self._viewer.layers),
            folder_in(self.cohort),
        )
        options, names = self.form.value, names_in(self.structures)

        def work(progress: Progress) -> Model:
            cohort = (
                read_cohort(folder)
                if folder and not layers
                else cohort_in(layers, everything, with_scans=True)
            )
            name, checkpoints = (
                folder.name if folder and not layers else "model",
                autosave_folder() / "training",
            )
            return train_model(
                cohort,
                options,
                name=name,
                structures=names,
                checkpoints=checkpoints,
                progress=progress,
            )

        self.tasks.run(work, self._show)

    def _show(self, model: Model) -> None:
        self._workspace.add_model(model)
        self.explorer.show_model(model)
        told = model.about.notice if model.about.source else accuracy_report(model)
        size = f"{len(model.structures)} structures, {model.provenance.get('cases')} cases"
        self.tasks.say(f"{model.about.name}: {size}.\n{told}".strip())
        self.refresh()
