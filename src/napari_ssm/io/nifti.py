"""NIfTI and MGH, through nibabel. SimpleITK misreads several of their forms without raising."""

import gzip
from pathlib import Path
from typing import IO, Any

import nibabel as nib
import numpy as np

from ..errors import SsmError
from ..geometry.transforms import Array, affine
from ..geometry.volume import Volume
from .files import has_suffix
from .limits import check_shape

SUFFIXES = (".nii", ".nii.gz", ".hdr", ".img", ".mgz", ".mgh")
_MM_PER_UNIT = {"meter": 1e3, "micron": 1e-3}
_GEOMETRY = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def read(path: Path, orientation: str | None) -> Volume:
    if has_suffix(path, ".hdr", ".img"):
        return _volume(path, nib.load(path, mmap=False), orientation)
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    stream: IO[bytes]
    with gzip.open(path) if packed else path.open("rb") as stream:  # type: ignore[assignment]
        start = stream.read(540)
        stream.seek(0)
        kind: Any = nib.Nifti1Image
        if has_suffix(path, ".mgz", ".mgh"):
            kind = nib.MGHImage
        elif nib.Nifti2Header.may_contain_header(start):
            kind = nib.Nifti2Image
        elif not nib.Nifti1Header.may_contain_header(start):
            raise SsmError(f"{path}: not a NIfTI file, whatever its name says.")
        files = kind.make_file_map({"image": stream})
        volume = _volume(path, kind.from_file_map(files, mmap=False), orientation)
        stream.read(1)  # gzip checks its checksum on reaching the end
    return volume


def _volume(path: Path, image: Any, orientation: str | None) -> Volume:
    check_shape(path, [int(n) for n in image.shape])
    if image.get_data_dtype().kind not in "iuf":
        raise SsmError(f"{path}: a colour or complex image, not one value a voxel.")
    matrix, header, doubt = image.affine, None, ""
    if isinstance(image.header, nib.Nifti1Header):
        header = {key: image.header[key].tolist() for key in _GEOMETRY}
        mm = _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0)
        matrix = np.diag([mm, mm, mm, 1]) @ matrix
        forms = (image.header.get_sform(coded=True), image.header.get_qform(coded=True))
        hands = {np.linalg.det(form) > 0 for form, code in forms if code}
        if len(hands) != 1:
            doubt = (
                "has a qform and sform that are mirror images" if hands else "has no orientation"
            )
    elif not isinstance(image, nib.MGHImage):
        doubt = "is Analyze, which has no orientation"
    if doubt and not orientation:
        raise SsmError(
            f"{path}: the header {doubt}, so left and right are unknown. Say where the voxel "
            "axes point, for example --orientation RAS."
        )
    if doubt and orientation:
        matrix = as_stated(matrix, orientation)
    data = np.asanyarray(image.dataobj).reshape(image.shape[:3])
    return Volume(data, matrix, header=header, path=path)


def as_stated(matrix: Array, orientation: str) -> Array:
    """The matrix turned so that its voxel axes point as stated, keeping voxel size and tilt."""
    o, code = nib.orientations, orientation.upper()
    if len(code) != 3 or not all(set(code) & set(pair) for pair in ("RL", "AP", "SI")):
        raise SsmError(f"Orientation '{orientation}' needs one each of R/L, A/P and S/I.")

    def directions(ornt: Array) -> Array:
        return np.eye(3)[:, ornt[:, 0].astype(int)] * ornt[:, 1]

    return (
        affine(directions(o.axcodes2ornt(code)) @ directions(o.io_orientation(matrix)).T) @ matrix
    )


def write(volume: Volume, path: Path) -> None:
    if has_suffix(path, ".mgz", ".mgh"):
        nib.save(nib.MGHImage(volume.data, volume.affine), path)
        return
    image = nib.Nifti1Image(volume.data, None, dtype=volume.data.dtype)
    if volume.header:
        for key in _GEOMETRY:
            image.header[key] = volume.header[key]
    else:
        image.header.set_qform(volume.affine, "scanner")
        image.header.set_sform(volume.affine, "scanner")
        image.header.set_xyzt_units("mm")
    nib.save(image, path)
