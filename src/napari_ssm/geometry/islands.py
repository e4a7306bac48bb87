"""Stray specks beside a label or a mesh. They are dropped only if tiny, and never in silence."""

import logging

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from .mesh import Mesh, adjacency
from .transforms import Array

ISLAND_SHARE = 0.02
"""All the islands that are dropped hold less than this share of a label or a mesh."""

_ISLAND_FACES = 100

log = logging.getLogger(__name__)


def mask_without_islands(mask: Array, name: str) -> Array:
    """A mask without its smallest pieces, as many as stay under the share together."""
    pieces, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    order = np.argsort(sizes, kind="stable")
    stray = order[np.cumsum(sizes[order]) < ISLAND_SHARE * sizes.sum()]
    if lost := int(sizes[stray].sum()):
        share = f"{lost / sizes.sum():.2%}"
        log.warning("%s: dropped %s voxel(s), %s of it, as stray islands.", name, lost, share)
    return ~np.isin(pieces, stray)


def without_islands(mesh: Mesh, name: str) -> Mesh:
    """A mesh without its specks of a few faces. The other vertices keep their order."""
    _, piece = connected_components(adjacency(mesh.faces, len(mesh.vertices)), directed=False)
    faces = np.bincount(piece[mesh.faces[:, 0]], minlength=piece.max() + 1)
    small = (faces > 0) & (faces <= _ISLAND_FACES)
    stray = small[piece]
    if not stray.any():
        return mesh
    dropped = stray[mesh.faces[:, 0]]
    if not Mesh(mesh.vertices, mesh.faces[dropped]).area < ISLAND_SHARE * mesh.area:
        return mesh
    log.warning("%s: dropped %s faces in %s stray island(s).", name, dropped.sum(), small.sum())
    return Mesh(mesh.vertices[~stray], (np.cumsum(~stray) - 1)[mesh.faces[~dropped]])
