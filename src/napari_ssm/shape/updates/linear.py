"""One linear solve, in which an affine pose is part of the prior."""

from ...geometry.transforms import Array
from ..prior import Prior
from ..solver import Observations, solve


def linear(prior: Prior, seen: Observations, points: Array) -> Array:
    return solve(prior, seen).points
