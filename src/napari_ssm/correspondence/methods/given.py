"""Shapes that already correspond, such as another program's, are kept as they are."""

from ...errors import SsmError
from ...geometry.mesh import Mesh
from ...shape.model import hand_of
from ..task import Task


def as_given(task: Task) -> list[Mesh]:
    first = task.targets[0]
    for mesh in task.targets:
        if len(mesh.vertices) != len(first.vertices) or not hand_of(mesh, first.faces):
            raise SsmError("its shapes don't share their faces, so they don't correspond yet.")
    return [first.at(mesh.vertices) for mesh in task.targets]
