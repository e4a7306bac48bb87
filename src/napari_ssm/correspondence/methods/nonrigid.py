"""Non-rigid ICP of a mean template onto each surface, held at any landmarks."""

from ...geometry.mesh import Mesh
from ...registration.nonrigid import registered
from ...shape.solver import Observations
from ..task import Task

_LANDMARK_SIGMA = 0.03  # of the spacing between vertices


def nonrigid(task: Task) -> list[Mesh]:
    def onto(n: int) -> Mesh:
        sigma = _LANDMARK_SIGMA * task.template.mesh.spacing
        held = Observations.at(task.anchors, task.landmarks[n, task.own], sigma)
        return registered(task.template, task.targets[n], held)

    return task.each(onto)
