"""Axes, units and coordinates, which many files leave unsaid."""

from pathlib import Path

import numpy as np
from nibabel import orientations

from ..errors import SsmError
from ..geometry.transforms import LPS, Array, affine, apply
from ..geometry.volume import Grid

ASSUMED = "LPS"
"""What 3D Slicer, ITK, Scalismo and ShapeWorks take a file to be in if it does not say."""

MM_PER_UNIT = {
    **dict.fromkeys(("m", "meter", "meters"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimeters"), 10.0),
    **dict.fromkeys(("mm", "millimeter", "millimeters"), 1.0),
    **dict.fromkeys(("um", "µm", "μm", "micron", "microns", "micrometer", "micrometers"), 1e-3),
}


def between(space: str | None) -> Array:
    """The matrix from 'RAS' or 'LPS' to RAS, which is also the one back."""
    name = (space or ASSUMED).upper()
    if name not in ("RAS", "LPS"):
        raise SsmError(f"The space must be RAS or LPS, not '{space}'.")
    return LPS if name == "LPS" else np.eye(4)


def despite(path: Path, doubt: str, matrix: Array, orientation: str | None) -> Array:
    """The matrix of a volume whose header leaves a doubt, once the user has stated its axes."""
    if not orientation:
        raise SsmError(
            f"{path}: the header {doubt}, so left and right are unknown. Say where the voxel "
            "axes point, for example --orientation RAS; in napari, under Advanced in the "
            "Fit widget."
        )
    return as_stated(matrix, orientation)


def as_stated(matrix: Array, orientation: str) -> Array:
    """The matrix turned so that its voxel axes point as stated, keeping voxel size and tilt."""
    o, code = orientations, orientation.upper()
    if len(code) != 3 or not all(set(code) & set(pair) for pair in ("RL", "AP", "SI")):
        raise SsmError(f"Orientation '{orientation}' needs one each of R/L, A/P and S/I.")

    def directions(ornt: Array) -> Array:
        return np.eye(3)[:, ornt[:, 0].astype(int)] * ornt[:, 1]

    return (
        affine(directions(o.axcodes2ornt(code)) @ directions(o.io_orientation(matrix)).T) @ matrix
    )


def misses(points: Array, scan: Grid) -> bool:
    """Whether most of the (n, 3) RAS points lie outside a scan."""
    return bool(scan.contains(points).mean() < 0.5)


def check_on_scan(path: Path, points: Array, scan: Grid, taken_as: str | None) -> None:
    """Refuse points that miss their scan. `taken_as` is None if the file declared its space."""
    if not misses(points, scan):
        return
    if taken_as and not misses(apply(LPS, points), scan):
        other = "RAS" if taken_as.upper() == "LPS" else "LPS"
        raise SsmError(
            f"{path}: lies outside its scan as {taken_as}, and inside it as {other}. "
            f"If it is in {other}, say --space {other}."
        )
    raise SsmError(f"{path}: lies outside its scan, so it belongs to another or has been moved.")
