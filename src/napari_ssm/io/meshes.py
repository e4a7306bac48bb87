"""Meshes: PLY, OBJ and STL."""

import io
import re
from pathlib import Path
from typing import Literal

import numpy as np

from ..errors import SsmError
from ..geometry.mesh import Mesh, checked
from ..geometry.transforms import LPS
from .files import MESH_SUFFIXES, PathLike, has_suffix, reading, replacing

_TITLE = "napari-ssm SPACE=RAS"


def read_mesh(path: PathLike, space: Literal["RAS", "LPS"] = "LPS") -> Mesh:
    """Read a mesh into RAS mm, with its vertices in their stored order and its faces outward.

    `space` is for a file that does not declare one. The default is what 3D Slicer assumes.
    """
    import trimesh

    path = Path(path)
    with reading(path, "a mesh"):
        if not has_suffix(path, *MESH_SUFFIXES):
            raise SsmError(f"{path}: not a mesh format that is read ({', '.join(MESH_SUFFIXES)}).")
        raw, kind = path.read_bytes(), path.suffix.lower()[1:]
        declared = re.search(rb"SPACE=(RAS|LPS)", raw[:1000])
        faces = re.search(rb"element face (\d+)", raw[:1000]) if kind == "ply" else None
        if kind == "obj":  # texture seams and materials would renumber the vertices
            raw = re.sub(rb"/\S*", b"", b"\n".join(re.findall(rb"(?m)^[vf]\s.*", raw)))
        loaded = trimesh.load_mesh(io.BytesIO(raw), kind, process=False, maintain_order=True)
        if kind == "stl":
            loaded.merge_vertices()
        if faces and len(loaded.faces) < int(faces[1]):
            raise ValueError("it has fewer faces than its header says")
        mesh = checked(Mesh(loaded.vertices, loaded.faces))
        if mesh.volume < 0 and loaded.is_watertight:
            mesh = Mesh(mesh.vertices, mesh.faces[:, ::-1])
    return mesh.moved(LPS) if (declared[1].decode() if declared else space) == "LPS" else mesh


def write_mesh(mesh: Mesh, path: PathLike) -> None:
    """Write a mesh in RAS mm, and say so in the file. STL loses the order of the vertices."""
    import trimesh

    path = Path(path)
    if not has_suffix(path, *MESH_SUFFIXES):
        raise SsmError(f"{path}: the name must end in one of {', '.join(MESH_SUFFIXES)}.")
    kind = path.suffix.lower()[1:]
    exported = trimesh.Trimesh(np.array(mesh.vertices), mesh.faces, process=False).export(
        file_type=kind
    )
    if kind == "ply":
        raw = re.sub(rb"comment .*", f"comment {_TITLE}".encode(), exported, count=1)
    elif kind == "obj":
        raw = f"# {_TITLE}\n{exported}".encode()
    else:
        raw = _TITLE.encode().ljust(80) + exported[80:]
    with replacing(path) as temporary:
        temporary.write_bytes(raw)
