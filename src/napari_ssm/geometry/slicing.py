"""Where a mesh crosses a plane or a line."""

import numpy as np

from .mesh import Mesh
from .transforms import Array


def cut(columns: Array, faces: Array, axis: int, position: float) -> Array:
    """Cut where column `axis` of the vertices equals `position`.

    `columns` is (n, c): the coordinates, and any values to interpolate along with them.
    Returns (segments, 2, c).
    """
    height = columns[:, axis] - position
    above = (height > 0)[faces]
    crossing = (above[:, 0] != above[:, 1]) | (above[:, 0] != above[:, 2])
    faces, above = faces[crossing], above[crossing]
    edges = above != np.roll(above, -1, axis=1)
    a, b = faces[edges], np.roll(faces, -1, axis=1)[edges]
    share = (height[a] / (height[a] - height[b]))[:, None]
    return (columns[a] + share * (columns[b] - columns[a])).reshape(-1, 2, columns.shape[1])


def first_hit(mesh: Mesh, through: Array, direction: Array) -> float:
    """How far along a line it first meets a mesh, which may be negative; infinity if never."""
    a, b, c = (mesh.vertices[corner] - through for corner in mesh.faces.T)
    sides = np.array([np.cross(p, q) @ direction for p, q in ((b, c), (c, a), (a, b))])
    hit = np.all(sides < 0, axis=0) | np.all(sides > 0, axis=0)
    depths = np.array([corner[hit] @ direction for corner in (a, b, c)]) / (direction @ direction)
    return float(
        np.min((sides[:, hit] * depths).sum(axis=0) / sides[:, hit].sum(axis=0), initial=np.inf)
    )
