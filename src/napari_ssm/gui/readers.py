"""napari's hooks: opening files and the sample scan."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import napari
from napari.layers import Layer
from qtpy.QtCore import QTimer

from ..archives.fits import load_fit
from ..geometry.mesh import Mesh
from ..geometry.volume import LabelMap, Volume
from ..io.files import MESH_SUFFIXES, VOLUME_SUFFIXES, case_name, has_suffix
from ..io.images import read_either, read_volume
from ..io.meshes import read_mesh
from ..samples import sample_scan
from . import space, views

LayerData = tuple[Any, ...]


def open_panel(viewer: napari.Viewer, name: str) -> Any:
    """One of the plugin's widgets, opened if it is not yet."""
    return viewer.window.add_plugin_dock_widget("napari-ssm", name, tabify=True)[1]


def read_file(path: Path, orientation: str | None = None) -> Volume | Mesh:
    return read_mesh(path) if has_suffix(path, *MESH_SUFFIXES) else read_either(path, orientation)


def layer_data(content: Volume | Mesh, path: Path, layers: Iterable[Layer]) -> LayerData:
    if isinstance(content, Mesh):
        return space.mesh_layer(content, case_name(path), layers)
    return space.volume_layer(
        content, case_name(path) + " labels" * isinstance(content, LabelMap), layers
    )


def current_layers() -> list[Layer]:
    viewer = napari.current_viewer()
    if viewer is None:
        return []
    views.prepare(viewer)
    return list(viewer.layers)


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    paths = [Path(p) for p in ([path] if isinstance(path, str) else path)]
    known = (*VOLUME_SUFFIXES, *MESH_SUFFIXES, ".ssm", ".ssmfit")
    if not all(_is_dicom(p) if p.is_dir() else has_suffix(p, *known) for p in paths):
        return None
    return lambda _: [data for p in paths for data in _read(p)] or [(None,)]


def _is_dicom(folder: Path) -> bool:
    from ..io.dicom import series_in

    return bool(series_in(folder))


def _read(path: Path) -> list[LayerData]:
    viewer = napari.current_viewer()
    if not has_suffix(path, ".ssm", ".ssmfit"):
        return [layer_data(read_file(path), path, current_layers())]
    if viewer is not None:
        name = "Fit" if has_suffix(path, ".ssmfit") else "Shape model"
        QTimer.singleShot(0, lambda: open_panel(viewer, name).open(path))
    if has_suffix(path, ".ssm"):
        return []
    data, settings, kind = layer_data(load_fit(path).labels, path, current_layers())
    settings["metadata"][space.KEY]["stands_for"] = path  # until the panel has it ready to edit
    return [(data, settings, kind)]


def sample() -> list[LayerData]:
    return [space.volume_layer(read_volume(sample_scan()), "Colin27", current_layers())]
