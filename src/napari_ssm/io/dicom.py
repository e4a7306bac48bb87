"""DICOM series, through SimpleITK. Only voxels and their geometry are kept, never a tag."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import SsmError
from ..geometry.transforms import LPS, Array
from ..geometry.volume import Volume
from .itk import check_scalar, header_of, matrix_of, opened
from .limits import check_shape

_POSITION, _AXES, _INTERCEPT, _SLOPE = "0020|0032", "0020|0037", "0028|1052", "0028|1053"
_NUMBER, _DESCRIPTION = "0020|0011", "0008|103e"


class SeveralSeries(SsmError):
    """A folder with more than one series. `choices` has one file of each, by its description."""

    def __init__(self, message: str, choices: Mapping[str, Path] | None = None) -> None:
        super().__init__(message)
        self.choices = choices or {}


def series_in(folder: Path) -> tuple[str, ...]:
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    return tuple(sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder)))


def files_of(path: Path) -> list[Path]:
    """In the order of their positions: a folder's only series, or the series that a file is in."""
    folder = path if path.is_dir() else path.parent
    series = [
        [Path(name) for name in sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), uid)]
        for uid in series_in(folder)
    ]
    if path.is_file():
        return next((files for files in series if path.name in {f.name for f in files}), [path])
    if not series:
        raise SsmError(f"{folder}: holds no DICOM series. The folders in it are not searched.")
    if len(series) > 1:
        choices = dict(sorted((_described(files), files[0]) for files in series))
        raise SeveralSeries(
            f"{folder}: holds {len(series)} DICOM series. Choose one by giving any of its files: "
            f"{'; '.join(choices)}.",
            choices,
        )
    return series[0]


def _described(files: list[Path]) -> str:
    tags = header_of(opened(files[0], "GDCMImageIO"))
    words = f"series {tags.get(_NUMBER, '')} {tags.get(_DESCRIPTION, '')}".split()
    title = " ".join(words).encode(errors="replace").decode()
    return f"{title}, {len(files)} file{'s' * (len(files) > 1)} ({files[0].name})"


def read(path: Path) -> Volume:
    files = files_of(path)
    first = opened(files[0], "GDCMImageIO")
    width, height, frames = first.GetSize()
    if frames > 1 and path.is_file():  # each file of its series is a volume of its own
        files, first = [path], opened(path, "GDCMImageIO")
    check_shape(path, (width, height, *((frames, len(files)) if frames > 1 else [len(files)])))
    check_scalar(path, first)
    if frames > 1:
        return Volume(sitk.GetArrayFromImage(first.Execute()).T, matrix_of(first), path=path)
    headers = [header_of(opened(file, "GDCMImageIO")) for file in files]
    step = _step(path, headers)
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames([str(file) for file in files])
    if len({(tags.get(_SLOPE), tags.get(_INTERCEPT)) for tags in headers}) > 1:
        reader.SetOutputPixelType(sitk.sitkFloat32)  # the first slice's type may not hold the rest
    image = reader.Execute()
    matrix = matrix_of(image)
    matrix[:3, 2] = LPS[:3, :3] @ step  # keeps a gantry tilt, which ITK drops
    return Volume(sitk.GetArrayFromImage(image).T, matrix, path=path)


def _step(path: Path, headers: list[dict[str, str]]) -> Array:
    """From one slice to the next, in LPS mm. ITK gives a wrong one for an irregular series."""
    if not all(tags.get(_POSITION) and tags.get(_AXES) for tags in headers):
        raise SsmError(f"{path}: the slices have no position, so left and right are unknown.")
    places, axes = (
        np.array([tags[key].split("\\") for tags in headers], float) for key in (_POSITION, _AXES)
    )
    if np.ptp(axes, axis=0).max() > 1e-2:
        raise SsmError(f"{path}: the slices are not parallel, as in a localiser.")
    steps = np.diff(places, axis=0)
    step = steps.mean(axis=0)
    if np.linalg.norm(steps, axis=1).min() < 1e-3:
        raise SsmError(f"{path}: several slices share a position, as echoes or time points do.")
    drift = np.cumsum(steps - step, axis=0)
    if np.linalg.norm(drift, axis=1).max() > 0.1 * np.linalg.norm(step):
        raise SsmError(f"{path}: the slices are unevenly spaced; one may be missing.")
    return step
