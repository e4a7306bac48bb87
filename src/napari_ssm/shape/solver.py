"""The one solver: a prior and observations give a posterior."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..geometry.transforms import Array, dot
from .model import LIMIT_SD
from .prior import Prior


@dataclass(frozen=True, eq=False)
class Observations:
    """Each says that a vertex lies at a target, give or take sigma, along one direction.

    ICP matches, profile matches and a user's pins all take this form.

    Attributes
    ----------
    vertex, sigma : (m,) indices and mm. An infinite sigma says nothing.
    direction, target : (m, d) unit vectors and positions.
    """

    vertex: Array
    direction: Array
    target: Array
    sigma: Array

    def __add__(self, other: Observations) -> Observations:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Observations(*map(np.concatenate, pairs))

    def __getitem__(self, rows: Array | slice) -> Observations:
        return Observations(*(column[rows] for column in vars(self).values()))

    def offsets(self, points: Array) -> Array:
        """How far each target lies ahead of its vertex, along its direction."""
        return dot(self.target - points[self.vertex], self.direction)


@dataclass(frozen=True, eq=False)
class Posterior:
    """The most probable scores under a prior, and their precision matrix."""

    prior: Prior
    scores: Array
    precision: Array

    @property
    def points(self) -> Array:
        mean, basis = self.prior.mean, self.prior.basis
        return mean + (basis.reshape(mean.size, -1) @ self.scores.astype("f4")).reshape(mean.shape)


def solve(prior: Prior, seen: Observations) -> Posterior:
    """Pose and shape together. Learned modes that would pass ±3 SD are held there."""
    weighted = (seen.direction / seen.sigma[:, None]).astype(np.float32)
    rows = (weighted[:, None] @ prior.basis[seen.vertex])[:, 0].astype(float)
    precision = rows.T @ rows + np.eye(rows.shape[1])
    pull = rows.T @ (seen.offsets(prior.mean) / seen.sigma)
    scores = np.linalg.solve(precision, pull)
    free = np.ones(len(scores), bool)
    while (past := np.flatnonzero(np.abs(scores[: prior.learned]) > LIMIT_SD)).size:
        scores[past], free[past] = np.copysign(LIMIT_SD, scores[past]), False
        rest = pull[free] - precision[np.ix_(free, ~free)] @ scores[~free]
        scores[free] = np.linalg.solve(precision[np.ix_(free, free)], rest)
    return Posterior(prior, scores, precision)
