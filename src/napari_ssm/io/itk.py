"""NRRD, MetaImage and DICOM, through SimpleITK."""

import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import SsmError
from ..geometry.transforms import LPS, affine
from ..geometry.volume import Volume
from .files import has_suffix
from .limits import check_shape

_MM_PER_UNIT = {b"m": 1e3, b"cm": 10.0, b"um": 1e-3, b"micron": 1e-3, b"microns": 1e-3}


def read(path: Path) -> Volume:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    check_shape(path, reader.GetSize())
    mm = _nrrd_unit(path) if has_suffix(path, ".nrrd", ".nhdr") else 1.0
    return _volume(path, reader.Execute(), mm)


def _nrrd_unit(path: Path) -> float:
    """SimpleITK drops `space units`, and takes a file that names no space as LPS."""
    with path.open("rb") as file:
        header = re.split(rb"\r?\n\r?\n", file.read(1 << 20))[0]
    if not re.search(rb"^space: *(left|right|RAS|LAS|LPS)", header, re.MULTILINE | re.IGNORECASE):
        raise SsmError(
            f"{path}: the header names no anatomical space, so left and right are unknown."
        )
    units = re.search(rb'^space units: *"(\w+)"', header, re.MULTILINE)
    return _MM_PER_UNIT.get(units[1], 1.0) if units else 1.0


def dicom_series(folder: Path) -> tuple[str, ...]:
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    return tuple(sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder)))


def read_dicom(folder: Path) -> Volume:
    reader, series = sitk.ImageSeriesReader(), dicom_series(folder)
    if not series:
        raise SsmError(f"{folder}: the folder holds no DICOM series.")
    if len(series) > 1:
        raise SsmError(f"{folder}: holds {len(series)} DICOM series; give a folder with one.")
    files = reader.GetGDCMSeriesFileNames(str(folder), series[0])
    if len(files) == 1:
        return read(Path(files[0]))
    reader.SetFileNames(files)
    reader.MetaDataDictionaryArrayUpdateOn()
    image = reader.Execute()
    check_shape(folder, image.GetSize())
    places = [reader.GetMetaData(n, "0020|0032").split("\\") for n in range(len(files))]
    steps = np.diff(np.array(places, float), axis=0)
    step = steps.mean(axis=0)
    if np.linalg.norm(steps, axis=1).min() < 1e-3:
        raise SsmError(f"{folder}: several slices share a position, as echoes or time points do.")
    if np.abs(steps - step).max() > 0.1 * np.linalg.norm(step):
        raise SsmError(f"{folder}: the slices are unevenly spaced; one may be missing.")
    volume = _volume(folder, image)
    volume.affine[:3, 2] = LPS[:3, :3] @ step  # keeps a gantry tilt, which ITK drops
    return volume


def _volume(path: Path, image: sitk.Image, mm: float = 1.0) -> Volume:
    if image.GetNumberOfComponentsPerPixel() != 1 or image.GetDimension() != 3:
        raise SsmError(f"{path}: has several values a voxel (colours, layers or time points).")
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    matrix = LPS @ affine(axes * mm, np.array(image.GetOrigin()) * mm)
    return Volume(sitk.GetArrayFromImage(image).T, matrix, path=path)


def write(volume: Volume, path: Path) -> None:
    matrix, spacing = LPS @ volume.affine, volume.grid.spacing
    image = sitk.GetImageFromArray(np.ascontiguousarray(volume.data.T))
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(matrix[:3, 3].tolist())
    image.SetDirection((matrix[:3, :3] / spacing).ravel().tolist())
    sitk.WriteImage(image, str(path), useCompression=True)
