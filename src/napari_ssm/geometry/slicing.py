"""Contours: where a mesh crosses a plane."""

import numpy as np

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
