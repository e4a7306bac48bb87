"""The determinant of the covariance (Kotcheff and Taylor 1998): the cost is Σ log(λ + noise)."""

from ...geometry.mesh import Mesh
from ..task import Task
from .sliding import slid


def least_determinant(task: Task) -> list[Mesh]:
    return slid(task, lambda variances, noise: 1 / (variances + noise))
