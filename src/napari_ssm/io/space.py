"""The coordinates of meshes and points, which many files leave unsaid."""

from pathlib import Path

import numpy as np

from ..errors import SsmError
from ..geometry.transforms import LPS, Array, apply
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
