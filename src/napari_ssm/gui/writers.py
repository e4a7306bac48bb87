"""napari's Save for each kind of layer, in scanner space."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import SsmError
from ..fit import Scan
from ..geometry.mesh import Mesh
from ..geometry.transforms import Array, affine, apply
from ..geometry.volume import Volume
from ..io.images import as_labels, write_volume
from ..io.landmarks import write_landmarks
from ..io.meshes import write_mesh
from . import space
from .readers import current_layers


def _to_scanner(settings: dict[str, Any]) -> Array:
    own = settings["metadata"].get(space.KEY, {}).get("placement")
    first = own or space.reference(current_layers())
    if first is None:
        raise SsmError(
            f"{settings['name']}: is on no scan that napari-ssm opened, so its sides are unknown."
        )
    linear = np.array(settings["rotate"]) * settings["scale"]
    return first.tilt @ np.array(settings["affine"]) @ affine(linear, settings["translate"])


def write_labels(path: str, data: Array, settings: dict[str, Any]) -> list[str]:
    """On the grid and header of the file that the layer, or its scan, came from."""
    labels = as_labels(Volume(np.asarray(data), _to_scanner(settings), path=Path(settings["name"])))
    source = settings["metadata"].get(space.KEY, {}).get("volume")
    scans = (space.kept(layer, "volume") for layer in current_layers())
    for volume in filter(None, (source, *scans)):
        if volume is source or volume.reoriented("IPL").grid.matches(labels.grid):
            labels = labels.on(volume.grid)
            break
    write_volume(labels, path)
    return [path]


def write_image(path: str, data: Array, settings: dict[str, Any]) -> list[str]:
    shown = Volume(np.asarray(data), _to_scanner(settings))
    source = settings["metadata"].get(space.KEY, {}).get("volume")
    write_volume(shown.reoriented(Scan.of(source).orientation) if source else shown, path)
    return [path]


def write_surface(path: str, data: tuple[Array, ...], settings: dict[str, Any]) -> list[str]:
    write_mesh(Mesh(*data[:2]).moved(_to_scanner(settings)), path)
    return [path]


def write_points(path: str, data: Array, settings: dict[str, Any]) -> list[str]:
    names = settings["features"].get("structure", range(1, len(data) + 1))
    write_landmarks(apply(_to_scanner(settings), data), [str(name) for name in names], Path(path))
    return [path]
