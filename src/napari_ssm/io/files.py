"""What every reader and writer shares: errors that name the file, and safe replacement."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import SsmError

PathLike = str | os.PathLike[str]

VOLUME_SUFFIXES = (".nii.gz", ".nii", ".hdr", ".mgz", ".mgh", ".nrrd", ".nhdr", ".mha", ".mhd")
MESH_SUFFIXES = (".ply", ".obj", ".stl")


def has_suffix(path: Path, *suffixes: str) -> bool:
    return path.name.lower().endswith(suffixes)


def case_name(path: Path) -> str:
    """A file's name without its format's suffixes and without `_dseg`."""
    suffixes = "|".join(map(re.escape, (*VOLUME_SUFFIXES, *MESH_SUFFIXES, ".ssmfit")))
    return re.sub(rf"(_dseg)?(\.seg)?({suffixes})$", "", path.name, flags=re.IGNORECASE)


def file_safe(name: str) -> str:
    """A structure's name as part of a file name."""
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]', "-", name)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into an `SsmError` that names the file."""
    if not path.exists():
        raise SsmError(f"{path}: no such file or folder.")
    if path.is_file() and path.stat().st_size == 0:
        raise SsmError(f"{path}: the file is empty.")
    try:
        yield
    except SsmError:
        raise
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[-1]
        raise SsmError(f"{path}: damaged, truncated or not {kind} ({cause}).") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary name with the same suffix; it becomes `path` once written whole."""
    path = Path(path)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}{''.join(path.suffixes[-2:])}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise SsmError(f"{path}: can't be written ({error.strerror or error}).") from error
