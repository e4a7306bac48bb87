"""Population-wise optimisation: points slide on their surfaces to lower a cost of the model."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from ...geometry.distances import Projector
from ...geometry.mesh import Mesh
from ...geometry.transforms import Array, apply, dot
from ...progress import counted
from ...shape.procrustes import align
from ..task import Task
from . import CATALOGUE

Slope = Callable[[Array, float], Array]
"""A cost's derivative by each eigenvalue of the covariance, given the variance of noise."""

_ROUNDS = 60
_STIFFNESSES = (300.0, 3.0)  # of the slides, from the first round to the last
_NOISE = 0.15  # of the spacing between vertices


def slid(task: Task, slope: Slope) -> list[Mesh]:
    """Descend the cost's analytic gradient, kept smooth and tangential.

    The cases' slides sum to nothing, so the points can't all gather where the shapes agree. The
    noise level starts high, where the cost is smooth, and is lowered.
    """
    meshes, template = CATALOGUE[task.options.slide_from](task), task.template
    if len(meshes) < 3:
        return meshes
    surfaces, own = [Projector(target) for target in task.targets], template.mesh.vertices
    sags = [template.sag(mesh) for mesh in meshes]
    meshes = [m.at(onto(m.vertices).points) for m, onto in zip(meshes, surfaces, strict=True)]
    spacing = template.mesh.spacing
    gaps = cdist(own, own[task.anchors]).min(axis=1, initial=np.inf)
    free = 1 - np.exp(-((gaps / (3 * spacing)) ** 2))
    for step in counted(range(_ROUNDS), f"Sliding the points of {task.name}", task.progress):
        share = step / (_ROUNDS - 1)
        poses = [align(mesh.vertices, own, "similarity") for mesh in meshes]
        shapes = np.array([apply(p, m.vertices) for p, m in zip(poses, meshes, strict=True)])
        normals = np.array([m.moved(p).normals for p, m in zip(poses, meshes, strict=True)])
        moves = _downhill(shapes, slope, _NOISE * spacing, share)
        moves -= dot(moves, normals)[..., None] * normals
        columns = np.moveaxis(moves, 0, 1).reshape(len(own), -1)
        stiffness = _STIFFNESSES[0] * (_STIFFNESSES[1] / _STIFFNESSES[0]) ** share
        smooth = template.free_form.smooth(np.ones(len(own)), columns, stiffness)
        moves = np.moveaxis(smooth.reshape(len(own), -1, 3), 1, 0) * free[:, None]
        moves -= moves.mean(axis=0)
        for n, (pose, onto) in enumerate(zip(poses, surfaces, strict=True)):
            points = apply(np.linalg.inv(pose), shapes[n] + moves[n])
            meshes[n] = meshes[n].at(onto(points).points)
    return task.each(lambda n: template.untangled(meshes[n].at(meshes[n].vertices + sags[n])))


def _downhill(shapes: Array, slope: Slope, noise_mm: float, share: float) -> Array:
    """The negative gradient for (cases, n, 3) shapes, scaled to remove the cheapest modes whole."""
    apart = (shapes - shapes.mean(axis=0)).reshape(len(shapes), -1)
    values, vectors = np.linalg.eigh(apart @ apart.T / (len(apart) * shapes.shape[1]))
    floor = max(values[-2], noise_mm**2) ** (1 - share) * noise_mm ** (2 * share)
    slopes = slope(np.maximum(values, 0), floor)
    return -((vectors * slopes / slopes.max()) @ vectors.T @ apart).reshape(shapes.shape)
