"""Robust PCA (De la Torre and Black 2003): a vertex that is wrong in one case is outvoted."""

import numpy as np

from ...geometry.transforms import Array, lengths
from . import Modes
from .pca import pca, principal_axes

_SCALES = np.r_[np.full(5, 3.0), np.linspace(3, 6, 20)]  # in median errors of each vertex


def robust_pca(shapes: Array, variance: float) -> Modes:
    """Minimise the Geman-McClure loss by reweighting, from the median shape.

    Each round blends every vertex with its reconstruction by its weight, and decomposes that.
    """
    rebuilt = np.broadcast_to(np.median(shapes, axis=0), shapes.shape)
    for scale in _SCALES:
        errors = lengths(shapes - rebuilt)
        usual = np.maximum(np.median(errors, axis=0), np.median(errors) + 1e-9)
        weights = 1 / (1 + (errors / (scale * usual)) ** 2) ** 2
        cleaned = rebuilt + weights[..., None] * (shapes - rebuilt)
        coordinates, axes = principal_axes(cleaned, variance)
        rebuilt = cleaned.mean(axis=0) + (coordinates @ axes).reshape(shapes.shape)
    return pca(np.where(weights[..., None] > 0.25, shapes, cleaned), variance)
