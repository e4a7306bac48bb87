"""What one structure may look like before anything is observed."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist

from ..geometry.transforms import Array

# Standard deviations and lengths, as shares of the structure's RMS radius.
_SHIFT, _STRETCH, _BEND, _BEND_LENGTH = 0.25, 0.1, 0.08, 0.6
_KNOTS, _BENDS = 60, 22


@dataclass(frozen=True, eq=False)
class Prior:
    """Points are `mean + basis @ z`, for standard normal z.

    Pose is linear in z too, so pose and shape are found together in one solve.

    Attributes
    ----------
    mean, basis : (n, d) and (n, d, k).
    learned : how many of the first modes come from training shapes.
    """

    mean: Array
    basis: Array
    learned: int = 0

    @classmethod
    def around(cls, mean: Array, learned: Array | None = None) -> Prior:
        """Learned modes, affine changes of pose, and smooth Gaussian-process modes.

        A few dozen shapes alone are far too stiff to fit a new one (Lüthi et al. 2018).
        """
        centred = mean - mean.mean(axis=0)
        radius = np.sqrt(np.vdot(centred, centred) / len(mean))
        shift = np.full((len(mean), 1), _SHIFT * radius)
        bends = _BEND * radius * _smooth_functions(centred / (_BEND_LENGTH * radius))
        functions = np.hstack([shift, _STRETCH * centred, bends]).astype(np.float32)
        count, size = (0 if learned is None else learned.shape[2]), functions.shape[1]
        basis = np.zeros((*mean.shape, count + size * mean.shape[1]), np.float32)
        if learned is not None:
            basis[..., :count] = learned
        for axis in range(mean.shape[1]):
            basis[:, axis, count + axis * size : count + (axis + 1) * size] = functions
        return cls(mean, basis, count)

    @staticmethod
    def pose_modes(mean: Array) -> Array:
        """An orthonormal (n·d, k) basis of the shifts and small turns of some points."""
        centred, axes = mean - mean.mean(axis=0), np.eye(mean.shape[1])
        shifts = [np.tile(axis, len(mean)) for axis in axes]
        turns = [
            (centred @ (np.outer(a, b) - np.outer(b, a))).ravel() for a, b in combinations(axes, 2)
        ]
        return np.linalg.qr(np.transpose(shifts + turns))[0]


def _smooth_functions(points: Array) -> Array:
    """The leading eigenfunctions of a unit Gaussian kernel, by Nyström's method."""
    knots = points[:: max(1, len(points) // _KNOTS)]
    across, within = (np.exp(-cdist(x, knots, "sqeuclidean") / 2) for x in (points, knots))
    values, vectors = np.linalg.eigh(within)
    return across @ (vectors[:, -_BENDS:] / np.sqrt(np.maximum(values[-_BENDS:], 1e-9)))
