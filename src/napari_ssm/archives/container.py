"""A zip of `manifest.json`, `.npy` arrays and plain bytes. Nothing in it is run or unpacked."""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import SsmError
from ..io.files import PathLike, reading, replacing

VERSION = 2
MAX_BYTES = 2 * 1024**3
MANIFEST, _MEMBER = "manifest.json", "$member"


def write(path: PathLike, kind: str, content: Mapping[str, Any]) -> None:
    """Store a tree of dicts and lists. Its arrays and bytes become members that it refers to."""
    members: dict[str, bytes] = {}

    def refer(value: Any) -> dict[str, str]:
        if isinstance(value, bytes):
            name, data = f"{len(members)}.onnx", value
        else:
            buffer = io.BytesIO()
            np.save(buffer, value, allow_pickle=False)
            name, data = f"{len(members)}.npy", buffer.getvalue()
        members[name] = data
        return {_MEMBER: name}

    manifest = json.dumps({"format": kind, "version": VERSION, **content}, default=refer, indent=1)
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, data in {MANIFEST: manifest.encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 3)


@contextmanager
def read(path: Path, kind: str) -> Iterator[dict[str, Any]]:
    """Yield the stored tree. What goes wrong in making sense of it is blamed on the file."""
    with reading(path, f"a {kind}"), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise SsmError(f"{path}: unpacks to more than the limit of {MAX_BYTES >> 30} GB.")
        text = archive.read(MANIFEST)
        head = json.loads(text)
        if head["format"] != kind:
            raise SsmError(f"{path}: is a {head['format']}, not a {kind}.")
        if head["version"] > VERSION:
            raise SsmError(
                f"{path}: has format version {head['version']}, and this release reads up to "
                f"{VERSION}. Upgrade napari-ssm."
            )

        def follow(node: dict[str, Any]) -> Any:
            if node.keys() != {_MEMBER}:
                return node
            data = archive.read(node[_MEMBER])
            is_array = node[_MEMBER].endswith(".npy")
            return np.load(io.BytesIO(data), allow_pickle=False) if is_array else data

        yield json.loads(text, object_hook=follow)
