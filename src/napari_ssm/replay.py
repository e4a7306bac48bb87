"""A fit's search again, with every iteration kept for inspection. Positions are scanner mm."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .appearance.profiles import profiles
from .errors import SsmError
from .geometry.mesh import Mesh
from .geometry.transforms import Array, apply, lengths
from .model import Model, Sight
from .progress import Progress, silent
from .search import iterations
from .shape.deform import Step


@dataclass(frozen=True, eq=False)
class Profile:
    """Along one vertex's normal: (2, m) mm and intensities, (2, c) mm and costs, and its match."""

    title: str
    intensities: Array
    costs: Array
    match_mm: float
    rejected: bool


@dataclass(frozen=True, eq=False)
class Replay:
    sight: Sight
    steps: Sequence[Mapping[str, Step]]

    @classmethod
    def of(cls, model: Model, sight: Sight | None, progress: Progress = silent) -> Replay:
        if sight is None:
            raise SsmError("Only a fit to a scan has a search to step through.")
        steps = list[Mapping[str, Step]]()
        for step in model.steps(sight):
            progress("Searching", len(steps), iterations(sight.evidence))
            steps.append(step)
        return cls(sight, steps)

    def iteration(self, index: int) -> tuple[dict[str, Mesh], Array, Array]:
        """The meshes that looked, each vertex's (n, 3) candidate, and which were rejected."""
        steps, pose = self.steps[index], self.sight.pose
        own = [(step, len(step.before.vertices)) for step in steps.values()]
        return (
            {name: step.before.moved(pose) for name, step in steps.items()},
            apply(pose, np.vstack([step.seen.target[:count] for step, count in own])),
            np.concatenate([step.rejected[:count] for step, count in own]),
        )

    def vertex_near(self, index: int, point_mm: ArrayLike) -> tuple[str, int]:
        point = apply(np.linalg.inv(self.sight.pose), point_mm)
        gaps = {name: lengths(s.before.vertices - point) for name, s in self.steps[index].items()}
        name = min(gaps, key=lambda part: gaps[part].min())
        return name, int(gaps[name].argmin())

    def profile(self, index: int, name: str, vertex: int) -> Profile:
        step, own = self.steps[index][name], slice(vertex, vertex + 1)
        mesh, line = step.before, np.linspace(-1.5, 1.5, 61) * step.reach_mm
        scale = np.linalg.norm(self.sight.pose[:3, :3] @ mesh.normals[vertex])
        offsets, costs = self.sight.evidence[name].costs(mesh, step.reach_mm)
        seen = profiles(self.sight.scan, mesh.vertices[own], mesh.normals[own], line)[0]
        return Profile(
            f"{name}, vertex {vertex}",
            np.array([scale * line, seen]),
            np.array([scale * offsets, costs[vertex]]),
            float(scale * step.seen[own].offsets(mesh.vertices)[0]),
            bool(step.rejected[vertex]),
        )
