"""Similarity ICP (Besl and McKay 1992), then closest points."""

from ...geometry.mesh import Mesh
from ...geometry.transforms import apply
from ...registration.icp import icp
from ..task import Task


def closest_points(task: Task) -> list[Mesh]:
    def onto(n: int) -> Mesh:
        points, target = task.template.mesh.vertices, task.targets[n]
        return task.projected(apply(icp([points], [target.vertices])[0], points), target)

    return task.each(onto)
