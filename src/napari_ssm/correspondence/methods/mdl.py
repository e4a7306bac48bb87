"""Minimum description length (Davies et al. 2002), with Thodberg's (2003) cost.

A mode above the noise costs 1 + log(λ / noise), and one below it λ / noise.
"""

import numpy as np

from ...geometry.mesh import Mesh
from ..task import Task
from .sliding import slid


def shortest_description(task: Task) -> list[Mesh]:
    return slid(task, lambda variances, noise: 1 / np.maximum(variances, noise))
