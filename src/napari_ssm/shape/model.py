"""The point distribution model (Cootes et al. 1995), of one structure or many."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..errors import SsmError
from ..geometry.mesh import Mesh
from ..geometry.transforms import Array, apply, lengths
from .procrustes import Pose, align, procrustes, to_tangent_space

LIMIT_SD = 3.0
"""Plausible shapes lie within ±3·√λ on every mode."""


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """Shapes are `mean + basis @ scores`, with scores in standard deviations.

    Attributes
    ----------
    mean : (n, d) vertices of every structure, one after another.
    basis : (n, d, modes), orthogonal, each scaled by the root of its variance.
    faces, counts : each structure's own faces and number of vertices, in that order.
    total_variance : of the training shapes in mm², including the modes that were not kept.
    pose : what was taken out of the shapes before modelling them.
    """

    mean: Array
    basis: Array
    faces: Mapping[str, Array]
    counts: Mapping[str, int]
    total_variance: float
    pose: Pose = "similarity"

    @property
    def modes(self) -> int:
        return int(self.basis.shape[2])

    @cached_property
    def variances(self) -> Array:
        return np.einsum("ndk,ndk->k", self.basis, self.basis, dtype=float)

    @cached_property
    def parts(self) -> dict[str, slice]:
        ends = np.cumsum(list(self.counts.values())).tolist()
        return {
            name: slice(end - n, end)
            for (name, n), end in zip(self.counts.items(), ends, strict=True)
        }

    def instance(self, scores: ArrayLike = ()) -> Array:
        """The (n, d) vertices for the first modes' scores, which are held within the limits."""
        first = np.clip(np.asarray(scores, np.float32), -LIMIT_SD, LIMIT_SD)
        padded = np.pad(first, (0, self.modes - len(first)))
        flat = self.basis.reshape(self.mean.size, self.modes)
        return self.mean + (flat @ padded).reshape(self.mean.shape)

    def meshes(self, scores: ArrayLike = ()) -> dict[str, Mesh]:
        points = self.instance(scores)
        return {name: Mesh(points[part], self.faces[name]) for name, part in self.parts.items()}

    def sample(self, rng: np.random.Generator) -> Array:
        """Random plausible scores."""
        return np.clip(rng.standard_normal(self.modes), -LIMIT_SD, LIMIT_SD)

    def project(self, meshes: Mapping[str, Mesh]) -> tuple[Array, float]:
        """A shape's scores, and the RMS mm of it that the modes don't explain.

        The shape may have any pose, and be the model's mirror image.
        """
        points = _points(meshes, self.faces)
        aligned = to_tangent_space(points, self.mean, self.pose)
        scores = np.einsum("nd,ndk->k", aligned - self.mean, self.basis) / self.variances
        rebuilt = apply(align(aligned, points, self.pose), self.mean + self.basis @ scores)
        return scores, float(np.sqrt(np.mean(lengths(rebuilt - points) ** 2)))


def _points(meshes: Mapping[str, Mesh], faces: Mapping[str, Array]) -> Array:
    """The vertices of every structure, mirrored if they are the template's mirror image."""
    if missing := [name for name in faces if name not in meshes]:
        raise SsmError(f"The shape has no surface for {', '.join(missing)}.")
    hands = {name: hand_of(meshes[name], own) for name, own in faces.items()}
    if strange := [name for name, hand in hands.items() if not hand]:
        raise SsmError(
            f"The shapes of {strange[0]} have different faces, so their vertices don't correspond. "
            "Run a correspondence first."
        )
    return np.vstack([meshes[name].vertices * [hand, 1, 1] for name, hand in hands.items()])


def hand_of(mesh: Mesh, faces: Array) -> int:
    """1 if a mesh has these faces, -1 if it is their mirror image, and otherwise 0."""
    return next((hand for hand in (1, -1) if np.array_equal(mesh.faces[:, ::hand], faces)), 0)


def build_shape_model(
    shapes: Sequence[Mapping[str, Mesh]], variance: float = 0.95, pose: Pose = "similarity"
) -> ShapeModel:
    """Procrustes alignment, then PCA that keeps a share of the variance.

    Each shape maps the same names to corresponded meshes.
    """
    if len(shapes) < 2:
        raise SsmError(f"A shape model needs at least two shapes, not {len(shapes)}.")
    faces = {name: mesh.faces for name, mesh in shapes[0].items()}
    counts = {name: len(mesh.vertices) for name, mesh in shapes[0].items()}
    aligned = procrustes(np.array([_points(shape, faces) for shape in shapes]), pose)
    mean = aligned.mean(axis=0)
    _, singular, axes = np.linalg.svd(
        (aligned - mean).reshape(len(shapes), -1), full_matrices=False
    )
    variances = singular**2 / (len(shapes) - 1)
    real = np.count_nonzero(variances > 1e-12 * np.vdot(mean, mean))
    kept = min(
        real, 1 + np.searchsorted(np.cumsum(variances), variance * variances.sum() * (1 - 1e-9))
    )
    axes = axes[:kept] * np.sign(axes[np.arange(kept), np.abs(axes[:kept]).argmax(axis=1)])[:, None]
    basis = (axes.T * np.sqrt(variances[:kept])).reshape(*mean.shape, kept).astype("f4", order="C")
    return ShapeModel(mean, basis, faces, counts, float(variances.sum()), pose)
