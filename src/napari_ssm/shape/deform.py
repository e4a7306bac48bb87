"""The loop that correspondence, search and editing share: observe, solve, repeat."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..geometry.mesh import Mesh
from ..geometry.tangles import untangled
from ..geometry.transforms import Array, apply, dot
from .freeform import FreeForm
from .prior import Prior
from .procrustes import align
from .solver import Observations, solve

_MOST_OBSERVATIONS = 500


@dataclass(frozen=True)
class Stage:
    """Some iterations at one scale.

    Attributes
    ----------
    reach : how far to look for matches, in voxels.
    stiffness : of free-form steps; without it, the steps update the prior's pose and shape.
    """

    iterations: int
    reach: float
    stiffness: float | None = None


Observer = Callable[[Mesh, float], Observations]
"""Gives the observations for a mesh, looking as far as a reach in mm."""


@dataclass(frozen=True, eq=False)
class Deformable:
    """A mesh without tangles, and the (n, d, k) modes learned for it, if any."""

    mesh: Mesh
    learned: Array | None = None

    @cached_property
    def prior(self) -> Prior:
        return Prior.around(self.mesh.vertices, self.learned)

    @cached_property
    def free_form(self) -> FreeForm:
        return FreeForm(self.mesh.faces, len(self.mesh.vertices))

    def steps(
        self, observe: Observer, stages: Sequence[Stage], voxel_mm: float, start: Mesh | None = None
    ) -> Iterator[Mesh]:
        """Yield the mesh after each iteration. The last one has no fold or self-intersection.

        A `start` takes the place of the prior's mean.
        """
        mesh = start or self.mesh
        prior, rest = replace(self.prior, mean=mesh.vertices), mesh.vertices
        for stage in stages:
            for _ in range(stage.iterations):
                seen = observe(mesh, stage.reach * voxel_mm)
                if stage.stiffness is None:
                    rest = solve(prior, _thinned(seen)).points
                    mesh = mesh.at(rest)
                else:
                    seen = replace(seen, target=seen.target + self._sag(mesh)[seen.vertex])
                    stiffness = stage.stiffness / voxel_mm**2
                    mesh = mesh.at(self.free_form.solve(rest, mesh.vertices, seen, stiffness))
                yield mesh
        yield self.untangled(mesh)

    def _sag(self, mesh: Mesh) -> Array:
        """Flat faces sag inside a curved border, so its vertices belong this much beyond it."""
        near = self.free_form.neighbours
        height = near @ dot(mesh.vertices - near @ mesh.vertices, mesh.normals)
        return height[:, None] * mesh.normals / 4

    def untangled(self, mesh: Mesh, pose: Array | None = None) -> Mesh:
        """The mesh without tangles, after a pose if given: a stretch can sharpen a crease."""
        own = self.mesh.vertices
        clean = apply(align(own, mesh.vertices, "similarity"), own)
        if pose is not None:
            mesh, clean = mesh.moved(pose), apply(pose, clean)
        return untangled(mesh, clean)


def _thinned(seen: Observations) -> Observations:
    """Neighbouring matches err together, so a few hundred stand for all. Exact ones all stay."""
    seen = seen[np.isfinite(seen.sigma)]
    kept = seen.sigma < 0.1 * np.median(seen.sigma) if seen.sigma.size else np.zeros(0, bool)
    kept[:: 1 + len(kept) // _MOST_OBSERVATIONS] = True
    return seen[kept]


def along_normals(mesh: Mesh, offsets: Array, sigma: Array) -> Observations:
    """One observation for each vertex, at an offset in mm along its normal."""
    targets = mesh.vertices + offsets[:, None] * mesh.normals
    return Observations(np.arange(len(offsets)), mesh.normals, targets, sigma)
