"""Scans and label maps, in any supported format."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import SsmError
from ..geometry.volume import LabelMap, Volume
from . import nifti
from .files import VOLUME_SUFFIXES, PathLike, has_suffix, reading, replacing

WRITABLE_SUFFIXES = (".nii.gz", ".nii", ".mgz", ".nrrd", ".mha")


def _read(path: Path, orientation: str | None) -> Volume:
    with reading(path, "a readable image"):
        if path.is_file() and has_suffix(path, *nifti.SUFFIXES):
            volume = nifti.read(path, orientation)
        elif path.is_dir() or has_suffix(path, *VOLUME_SUFFIXES):
            from . import itk

            volume = itk.read_dicom(path) if path.is_dir() else itk.read(path)
        else:
            known = ", ".join(VOLUME_SUFFIXES)
            raise SsmError(f"{path}: not an image format that is read ({known}, a DICOM folder).")
    data = volume.data.astype(volume.data.dtype.newbyteorder("="), copy=False)
    if data.dtype.kind == "f" and not np.isfinite(data).all():
        data = np.nan_to_num(data, nan=0, posinf=0, neginf=0)
    return replace(volume, data=data)


def read_volume(path: PathLike, orientation: str | None = None) -> Volume:
    """Read a NIfTI, MGZ, NRRD or MetaImage file, or a DICOM folder.

    Parameters
    ----------
    orientation : where the voxel axes point, such as 'RAS'. Used only for a NIfTI or Analyze
        header that gives no orientation, or two of opposite handedness.
    """
    volume = _read(Path(path), orientation)
    if volume.data.min() == volume.data.max():
        raise SsmError(f"{path}: the image is blank; every voxel is {volume.data.flat[0]:g}.")
    return volume


def read_labels(path: PathLike, orientation: str | None = None) -> LabelMap:
    """Read a label map, from the same formats as `read_volume`."""
    return as_labels(_read(Path(path), orientation))


def read_either(path: PathLike, orientation: str | None = None) -> Volume:
    """A `LabelMap` if the file is made of flat patches of whole numbers, else a scan."""
    volume = read_volume(path, orientation)
    some = volume.data[:: 1 + len(volume.data) // 24]
    filled = (some[:, 1:] != some.min()) & (some[:, :-1] != some.min())
    flat = np.count_nonzero(filled & (some[:, 1:] == some[:, :-1])) >= 0.65 * np.count_nonzero(
        filled
    )
    # A label is a handful of values; a smooth or coarsely quantised scan has steps of one.
    steps = np.abs(np.diff(some.astype(np.float32), axis=1))[filled]
    graded = len(np.unique(some)) > 32 and np.count_nonzero(steps == 1) > 0.6 * np.count_nonzero(
        steps
    )
    if flat and not graded:
        with suppress(SsmError):
            return as_labels(volume)
    return volume


def as_labels(volume: Volume) -> LabelMap:
    """Take a volume's values as labels, in the smallest integer type that holds them."""
    data = volume.data
    if data.dtype.kind == "f":
        data = np.rint(data)
        if np.abs(data - volume.data).max() > 0.05:
            raise SsmError(
                f"{volume.name}: the values are not whole numbers, so this is not a label map. "
                "Labels must be resampled by nearest neighbour."
            )
    if data.min() < 0:
        raise SsmError(f"{volume.name}: has negative values, so this is not a label map.")
    if not data.any():
        raise SsmError(f"{volume.name}: no voxel is labelled.")
    data = data.astype(np.min_scalar_type(int(data.max())), copy=False)
    return LabelMap(data, volume.affine, header=volume.header, path=volume.path)


def write_volume(volume: Volume, path: PathLike) -> None:
    """Write a scan or a label map, in the format of the suffix."""
    path = Path(path)
    if not has_suffix(path, *WRITABLE_SUFFIXES):
        raise SsmError(f"{path}: the name must end in one of {', '.join(WRITABLE_SUFFIXES)}.")
    with replacing(path) as temporary:
        if has_suffix(path, *nifti.SUFFIXES):
            nifti.write(volume, temporary)
        else:
            from . import itk

            itk.write(volume, temporary)
