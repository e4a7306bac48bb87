"""The Fit widget: open a scan, fit a model, and correct the result."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
from magicgui.widgets import CheckBox, ComboBox, LineEdit
from napari.layers import Image, Labels, Layer, Points

from ..archives.fits import load_fit
from ..archives.models import bundled_models, load_model, model_about
from ..editing.editor import Editor
from ..editing.workbench import placed_on
from ..errors import SsmError
from ..fit import Fit, Scan
from ..fitting import fit_and_sight, fit_labels
from ..geometry.mesh import Mesh
from ..geometry.transforms import apply
from ..geometry.volume import Volume
from ..io.files import case_name, has_suffix
from ..io.images import read_volume
from ..model import Model
from ..progress import Progress
from . import space, views
from .closing import guard_close
from .controls import (
    Panel,
    Question,
    Section,
    Text,
    ask_file,
    ask_folder,
    button,
    column,
    enable,
    layer_list,
    row,
)
from .edit_panel import EditPanel
from .fit_layers import FitLayers
from .readers import layer_data, read_file
from .session import Session
from .tasks import Tasks
from .workspace import unwrapped, workspace_of

_WATCH_PAUSE_S = 0.15
_bundled = cache(load_model)


class FitWidget(Panel):
    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer = unwrapped(viewer)
        self._workspace = workspace_of(viewer)
        self.scan = layer_list(
            viewer, lambda layer: isinstance(layer, Image), "Scan", "The image to fit."
        )
        self.model = ComboBox(choices=self._model_choices, label="Model", tooltip="What to fit.")
        self.about = Text()
        self.fit_button = button(
            "Fit", "Find the model in the scan, and fit its surfaces.", self.fit
        )
        self.fit_button.native.setStyleSheet("font-weight: bold; padding: 6px;")
        self.tasks, self.question = Tasks(self.refresh, "Open a scan, then press Fit."), Question()
        self.edit = EditPanel(viewer, self.tasks)

        def users(kind: type[Layer]) -> Callable[[Layer], bool]:
            return lambda layer: isinstance(layer, kind) and not space.kept(layer, "helper")

        self.start = layer_list(
            viewer,
            users(Points),
            "Start at",
            "Its last point marks the middle of the structures.",
            "optional",
        )
        self.labels = layer_list(
            viewer,
            users(Labels),
            "From labels",
            "Put the surfaces on these labels instead of searching the scan.",
            "optional",
        )
        self.watch = CheckBox(
            text="Watch the iterations", tooltip="Show each step of the search, slowly."
        )
        self.axes = LineEdit(
            label="Axes point to", tooltip="Such as RAS, for a file or layer that does not say."
        )
        advanced = Section(
            "Advanced",
            self.start,
            self.labels,
            self.axes,
            self.watch,
            button(
                "Open DICOM folder…",
                "Open a folder with one series.",
                lambda: self.open(ask_folder("DICOM series")),
            ),
        )
        self.open_button = button(
            "Open…",
            "Open a scan, labels, a mesh, a fit or a model.",
            lambda: self.open(ask_file("Open")),
        )
        self.view_buttons = {
            view: button(view, f"Show the {view} view.", partial(self.show_view, view))
            for view in (*views.ORDERS, "3D")
        }
        top = row(self.open_button, *self.view_buttons.values())
        choices = column(self.scan, self.model, labels=True)
        parts = [
            top,
            choices,
            self.about,
            self.fit_button,
            self.tasks,
            self.question,
            self.edit,
            advanced,
        ]
        super().__init__(viewer, parts, [self.scan, self.model, self.start, self.labels])

        self.scan.changed.connect(self._on_scan)
        self.model.changed.connect(self.refresh)
        self.labels.changed.connect(self.refresh)
        self._workspace.changed.connect(self.reset_choices)
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removed.connect(self._on_removed)
        viewer.mouse_drag_callbacks.append(self._on_click)
        for key, action in (
            ("Control-Z", self.edit.undo_button),
            ("Control-Shift-Z", self.edit.redo_button),
            ("N", self.edit.doubt_button),
        ):
            viewer.bind_key(key, lambda _, action=action: action.native.click(), overwrite=True)
        guard_close(viewer, self._workspace)
        self.edit.attach(self._workspace.sessions[-1] if self._workspace.sessions else None)
        self.refresh()

    @property
    def session(self) -> Session | None:
        return self.edit.session

    def refresh(self) -> None:
        lacks = "" if self.scan.value or self.labels.value else "Open a scan first."
        enable(self.fit_button, "Still working." if self.tasks.busy else lacks)
        own = self._workspace.models.get(self.model.value)
        about = own.about if own else model_about(self.model.value)
        self.about.value = " ".join(f"{text}." for text in (about.protocol, about.licence) if text)
        self.about.tooltip = about.credit

    def show_view(self, view: str) -> None:
        views.show(self._viewer, view)
        if self.session:
            self.session.move_cursor(self.session.cursor, look=True)

    def open(self, path: Path | None, then: Callable[[], object] | None = None) -> None:
        """Open a scan, a label map, a mesh, a fit or a model."""
        if path is None:
            return
        if has_suffix(path, ".ssmfit"):
            self.tasks.run(lambda _: load_fit(path), partial(self._resume, path))
        elif has_suffix(path, ".ssm"):
            self.tasks.run(lambda _: load_model(path), self._offer)
        else:
            axes, layers = self.axes.value.strip() or None, list(self._viewer.layers)

            def opened(data: Any) -> None:
                self._viewer.add_layer(Layer.create(*data))
                self.tasks.say("Press Fit." if data[2] == "image" else "")
                if then:
                    then()

            self.tasks.run(lambda _: layer_data(read_file(path, axes), path, layers), opened)

    def fit(self) -> None:
        self.tasks.guarded(self._fit)

    def _fit(self) -> None:
        layers, axes, entry = list(self._viewer.layers), self.axes.value.strip(), self.model.value
        scan, source, start = self.scan.value, self.labels.value, None
        if self.start.value is not None:
            if not len(self.start.value.data):
                raise SsmError(f"{self.start.value.name}: has no point to start at; add one.")
            start = self._start_point(scan, self.start.value)
        watched: list[FitLayers] = []

        def work(progress: Progress) -> tuple[Volume | None, Editor]:
            model = self._load(entry)
            volume = scan and space.volume_of(scan, layers, axes)
            if source is not None:
                listed = space.kept(source, "structures")
                fit = fit_labels(
                    model,
                    space.labels_of(source, layers, axes),
                    volume,
                    listed and {s.name: s.number for s in listed},
                    progress,
                )
                return volume, Editor(model, volume, fit)
            watch = partial(self._watched, watched, scan, volume, model) if watching else None
            return volume, Editor(
                model, volume, *fit_and_sight(model, volume, start, progress, watch)
            )

        def done(result: tuple[Volume | None, Editor]) -> None:
            volume, editor = result
            if source is not None:
                source.visible = False
            own = scan and self._own_layer(scan, volume)
            self._begin(own, editor, (scan or source).name)

        watching = self.watch.value
        self.tasks.run(work, done, lambda: [shown.remove_from_viewer() for shown in watched])

    def _start_point(self, scan: Image, points: Points) -> Any:
        layers = list(self._viewer.layers)
        if space.kept(scan, "volume") is None:
            raise SsmError(f"{scan.name}: to place a start, open the scan with the Open button.")
        return apply(space.to_scanner(points, layers), points.data[-1])

    def _watched(
        self,
        shown: list[FitLayers],
        scan: Image,
        volume: Volume,
        model: Model,
        meshes: Mapping[str, Mesh],
    ) -> None:
        """On the worker: show one iteration, and wait for it to be seen."""
        drawn = threading.Event()

        def show() -> None:
            if not shown:
                shown.append(FitLayers(self._viewer, "search", volume.grid, model.structures))
                shown[0].add_to_viewer(self._own_layer(scan, volume))
                middle = np.mean([mesh.vertices.mean(axis=0) for mesh in meshes.values()], axis=0)
                views.look_at(self._viewer, apply(np.linalg.inv(shown[0].placement.tilt), middle))
            shown[0].show_meshes(meshes)
            drawn.set()

        self.tasks.post(show)
        drawn.wait(2)
        time.sleep(_WATCH_PAUSE_S)

    def _own_layer(self, scan: Image, volume: Volume | None) -> Image:
        """The scan as the plugin shows it. Another plugin's layer gets an upright twin."""
        assert volume is not None
        if space.kept(scan, "volume") is not None:
            scan.metadata[space.KEY]["volume"] = volume
            return scan
        twin = scan.metadata.setdefault(space.KEY, {}).get("twin")
        if twin not in self._viewer.layers:
            twin = self._viewer.add_layer(
                Layer.create(*space.volume_layer(volume, f"{scan.name} upright", []))
            )
            scan.metadata[space.KEY]["twin"], scan.visible = twin, False
        return twin

    def _begin(
        self, scan: Image | None, editor: Editor, name: str, path: Path | None = None
    ) -> None:
        """Show a new fit. It takes over the edits, and the place, of an earlier one like it."""
        if scan is not None and scan not in self._viewer.layers:
            raise SsmError(f"{name} was closed during the fit.")
        sessions, new = self._workspace.sessions, editor.fit
        alike = (s for s in sessions if s.scan is scan and scan is not None and path is None)
        earlier = next(
            (s for s in alike if (s.fit.model, s.fit.origin) == (new.model, new.origin)), None
        )
        if earlier is not None:
            if earlier.fit.edits:
                editor.carry_over(earlier.fit)
            session, earlier.editor = earlier, editor
            session.edit(lambda _: None)
        else:
            layers = FitLayers(self._viewer, name, new.grid, new.structures)
            session = Session(self._viewer, scan, layers, editor, path)
            sessions.append(session)
        self._activate(session)
        flagged = sum(
            quality.status in ("review", "failed") for quality in session.fit.quality.values()
        )
        self.tasks.say(f"{flagged} of {len(new.meshes)} structures need a look." if flagged else "")
        self._offer_recovery(session)

    def _activate(self, session: Session) -> None:
        for other in self._workspace.sessions:
            other.layers.set_shown(other is session)
        self.edit.attach(session)
        session.layers.add_to_viewer(session.scan)
        if session.scan is not None:
            self.scan.value = session.scan
        self._viewer.layers.selection.active = session.layers.pins
        session.move_cursor(session.cursor, look=True)

    def _offer_recovery(self, session: Session) -> None:
        for path in session.left_behind(self._workspace.sessions)[-1:]:

            def restore(path: Path = path) -> None:
                session.edit(lambda editor: editor.carry_over(load_fit(path)))
                if session.unsaved and session.written is not None:
                    session.written.add_done_callback(
                        lambda f: f.cancelled() or f.exception() or path.unlink()
                    )

            def discard(path: Path = path) -> None:
                path.unlink()
                self._offer_recovery(session)

            when = time.strftime("%d %b %H:%M", time.localtime(path.stat().st_mtime))
            self.question.ask(
                f"This scan has unsaved edits from {when}.",
                {"Restore": restore, "Discard": discard},
            )

    def _resume(
        self, path: Path, fit: Fit, scan: Path | None = None, model: Path | None = None
    ) -> None:
        """Reopen a saved fit with its scan and model, asking for whichever has moved."""
        volumes = [(layer, space.kept(layer, "volume")) for layer in self.scan.choices]
        shown = next(
            ((x, v) for x, v in volumes if v is not None and Scan.of(v).digest == fit.scan.digest),
            None,
        )
        places = (
            scan,
            fit.scan.path and Path(fit.scan.path),
            fit.scan.path and path.parent / Path(fit.scan.path).name,
        )
        scan = next((place for place in places if place and place.exists()), None)
        entry = str(model or fit.model.source or f"{fit.model.name} (not saved)")

        def locate(what: str, cause: str) -> None:
            def again() -> None:
                found = ask_file(f"The {what} of {path.name}")
                self._resume(path, fit, *((found, model) if what == "scan" else (scan, found)))

            self.question.ask(cause, {f"Locate the {what}…": again, "Cancel": lambda: None})

        def work(_: Progress) -> tuple[str, Any]:
            what = "model"
            try:
                loaded, what = self._load(entry), "scan"
                volume = shown[1] if shown else None
                if volume is None and fit.scan.digest:
                    if scan is None:
                        raise SsmError(
                            f"The scan of {path.name} is no longer at {fit.scan.path or 'hand'}."
                        )
                    volume = read_volume(scan, fit.scan.orientation or None)
                return "", (volume and placed_on(volume, fit), Editor(loaded, volume, fit))
            except SsmError as error:
                return what, str(error)

        def done(result: tuple[str, Any]) -> None:
            if result[0]:
                locate(*result)
                return
            volume, editor = result[1]
            for stand_in in [x for x in self._viewer.layers if space.kept(x, "stands_for") == path]:
                self._viewer.layers.remove(stand_in)
            layer = shown and self._own_layer(shown[0], volume)
            if layer is None and volume is not None:
                layer = self._viewer.add_layer(
                    Layer.create(*space.volume_layer(volume, case_name(path), []))
                )
            self._begin(layer, editor, case_name(path), path)

        self.tasks.run(work, done)

    def _model_choices(self, _: object) -> list[tuple[str, str]]:
        own = [entry for entry in self._workspace.models if entry not in bundled_models()]
        return [(Path(entry).name, entry) for entry in (*bundled_models(), *own)]

    def _load(self, entry: str) -> Model:
        return self._workspace.models.get(entry) or (
            _bundled if entry in bundled_models() else load_model
        )(entry)

    def _offer(self, model: Model) -> None:
        self.model.value = self._workspace.add_model(model)

    def _on_scan(self, scan: Image | None) -> None:
        own = [s for s in self._workspace.sessions if s.scan is scan and scan is not None]
        if own and self.session not in own:
            self._activate(own[-1])
        self.refresh()

    def _on_inserted(self, event: Any) -> None:
        if isinstance(event.value, Image):
            self.scan.reset_choices()
            self.scan.value = event.value

    def _on_removed(self, event: Any) -> None:
        """Closing a scan ends its fits. Their unsaved edits stay in the autosave folder."""
        for session in [s for s in self._workspace.sessions if s.scan is event.value]:
            self._workspace.sessions.remove(session)
            if session is self.session:
                self.edit.attach(None)
            if session.unsaved:
                self.tasks.say(
                    f"The unsaved edits of {event.value.name} are kept; fit it again to restore them."
                )

    def _on_click(self, viewer: napari.Viewer, event: Any) -> Iterator[None]:
        if self.session and viewer.dims.ndisplay == 2 and viewer.dims.ndim == 3:
            self.session.move_cursor(apply(self.session.layers.placement.tilt, event.position))
        yield
