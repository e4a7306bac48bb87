"""Checks on a header, made before any voxel is read."""

import math
from collections.abc import Sequence
from pathlib import Path

from ..errors import SsmError

MAX_VOXELS = 1024**3


def check_shape(path: Path, shape: Sequence[int]) -> None:
    """Refuse what is not one 3D volume of a size that can be held."""
    size = " x ".join(map(str, shape))
    if len(shape) < 3 or min(shape[:3]) < 2:
        raise SsmError(f"{path}: a 2D image ({size}), not a 3D volume.")
    if math.prod(shape[3:]) != 1:
        raise SsmError(f"{path}: holds {math.prod(shape[3:])} volumes ({size}); save one of them.")
    if math.prod(shape) > MAX_VOXELS:
        raise SsmError(f"{path}: {size} voxels is past the limit of {MAX_VOXELS:,}.")
