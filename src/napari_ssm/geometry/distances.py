"""Overlap and distance between surfaces and between masks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from scipy.spatial import KDTree

from .mesh import Mesh
from .transforms import Array, dot, lengths, lifted, unit


@dataclass(frozen=True, eq=False)
class Nearest:
    """For each of m points, the nearest place on a mesh.

    Attributes
    ----------
    corners, weights : (m, 3) vertices of the face there, and the place's barycentric weights.
    signed_mm : the distance, positive outside.
    """

    corners: Array
    weights: Array
    points: Array
    normals: Array
    signed_mm: Array

    def blend(self, values: Array) -> Array:
        """Interpolate (n, c) values of the mesh's vertices."""
        return np.einsum("mc,mcd->md", self.weights, values[self.corners])


@njit(nogil=True, cache=True)
def _nearest_among(v: Array, faces: Array, candidates: Array, points: Array) -> tuple[Array, Array]:
    chosen, weights = np.zeros(len(points), np.int64), np.zeros((len(points), 3))
    for n in range(len(points)):
        least = np.inf
        for face in candidates[n]:
            bb = bc = cc = pb = pc = pp = 0.0
            for d in range(3):
                a = v[faces[face, 0], d]
                b, c, p = v[faces[face, 1], d] - a, v[faces[face, 2], d] - a, points[n, d] - a
                bb, bc, cc = bb + b * b, bc + b * c, cc + c * c
                pb, pc, pp = pb + p * b, pc + p * c, pp + p * p
            det = max(bb * cc - bc * bc, 1e-30)
            far = min(max((pc - pb + bb - bc) / max(bb - 2 * bc + cc, 1e-30), 0.0), 1.0)
            for s, t in (  # on the plane, then on each edge
                ((pb * cc - pc * bc) / det, (pc * bb - pb * bc) / det),
                (min(max(pb / max(bb, 1e-30), 0.0), 1.0), 0.0),
                (0.0, min(max(pc / max(cc, 1e-30), 0.0), 1.0)),
                (1.0 - far, far),
            ):
                squared = pp - 2 * (s * pb + t * pc) + s * s * bb + 2 * s * t * bc + t * t * cc
                if s >= 0 and t >= 0 and s + t <= 1 + 1e-12 and squared < least:
                    least, chosen[n] = squared, face
                    weights[n, 0], weights[n, 1], weights[n, 2] = 1 - s - t, s, t
    return chosen, weights


@dataclass(frozen=True, eq=False)
class Projector:
    """Projects (m, 3) points onto a mesh. Many points try only the faces near them."""

    mesh: Mesh

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.mesh.vertices[self.mesh.faces.T].mean(axis=0), balanced_tree=False)

    def __call__(self, points: Array) -> Nearest:
        mesh, points = self.mesh, np.require(points, float, ["C", "W"])
        if len(points) <= 12 or len(mesh.faces) <= 16:
            candidates = np.tile(np.arange(len(mesh.faces)), (len(points), 1))
        else:
            candidates = self._tree.query(points, 16)[1]
        chosen, weights = _nearest_among(mesh.vertices, mesh.faces, candidates, points)
        corners = mesh.faces[chosen]
        on, normals = (
            np.einsum("mc,mcd->md", weights, x[corners]) for x in (mesh.vertices, mesh.normals)
        )
        signed = np.copysign(lengths(points - on), dot(points - on, normals))
        return Nearest(corners, weights, on, unit(normals), signed)


def nearest_on(mesh: Mesh, points: Array) -> Nearest:
    return Projector(mesh)(points)


def nearest_rows(points: Array, queries: Array) -> Array:
    """The index of each query's nearest point. For a few hundred, this beats building a tree."""
    ours, theirs = ((x - points[0]).astype(np.float32) for x in (points, queries))
    lifted_ours = np.c_[ours, dot(ours, ours) / -2]
    return (np.c_[theirs, np.ones(len(theirs), np.float32)] @ lifted_ours.T).argmax(axis=1)


def mean_distance(a: Mesh, b: Mesh) -> float:
    """Between two surfaces or curves, both ways, from a few hundred vertices of each."""
    gaps = []
    for mesh, other in ((a, b), (b, a)):
        points = other.vertices[:: 1 + len(other.vertices) // 400]
        if mesh.dimensions == 2:  # a segment is a triangle with two corners in one place
            points, mesh = lifted(points), Mesh(lifted(mesh.vertices), mesh.faces[:, [0, 1, 1]])
        gaps.append(np.abs(nearest_on(mesh.at(mesh.vertices), points).signed_mm).mean())
    return float(np.mean(gaps))


def dice(a: Array, b: Array) -> float:
    """Overlap of two masks, from 0 to 1. Two empty masks agree."""
    sizes = np.count_nonzero(a) + np.count_nonzero(b)
    return float(2 * np.count_nonzero(a & b) / sizes) if sizes else 1.0


def surface_distances(a: Mesh, b: Mesh) -> tuple[float, float, float]:
    """The mean, the 95% Hausdorff and the Hausdorff distance in mm, over both directions."""
    ways = [np.abs(nearest_on(x, y.vertices).signed_mm) for x, y in ((a, b), (b, a))]
    both = np.concatenate(ways)
    return float(both.mean()), float(max(np.percentile(way, 95) for way in ways)), float(both.max())
