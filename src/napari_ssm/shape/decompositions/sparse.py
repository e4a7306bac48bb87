"""Sparse PCA (Zou et al. 2006; Sjöstrand et al. 2007): modes that leave most vertices still.

This is the soft-thresholding form for far more coordinates than cases. It drops whole vertices,
where scikit-learn's solves a lasso for each coordinate.
"""

import numpy as np

from ...geometry.transforms import Array, lengths, unit
from . import Modes
from .orthomax import varimax
from .pca import modes_along, principal_axes

_THRESHOLD = 0.25  # of a mode's largest movement


def sparse_pca(shapes: Array, variance: float) -> Modes:
    flat = (shapes - shapes.mean(axis=0)).reshape(len(shapes), -1)
    axes = varimax(principal_axes(shapes, variance)[1])
    for _ in range(30):
        moves = (axes @ flat.T @ flat).reshape(len(axes), *shapes.shape[1:])
        sizes = lengths(moves)
        kept = np.maximum(sizes - _THRESHOLD * sizes.max(axis=1, keepdims=True), 0)
        sparse = (unit(moves) * kept[..., None]).reshape(axes.shape)
        u, _, vt = np.linalg.svd(sparse @ flat.T @ flat, full_matrices=False)
        axes = u @ vt
    return modes_along(shapes, unit(sparse))
