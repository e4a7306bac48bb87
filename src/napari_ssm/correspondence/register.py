"""Corresponding a cohort: one template for each structure, registered to every case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import SsmError
from ..geometry.distances import nearest_on, surface_distances
from ..geometry.mesh import Mesh
from ..geometry.transforms import Array, apply, lengths
from ..options import CorrespondOptions
from ..progress import Progress, silent
from ..registration.frame import typical_case
from ..registration.icp import icp, icp_from_any_side
from ..registration.nonrigid import affine_onto, registered
from ..shape.deform import Deformable
from ..shape.procrustes import Pose, align
from .shapes import Shapes
from .template import mean_template, vertices_for

_TEMPLATE_CASES = 16


@dataclass(frozen=True, eq=False)
class Correspondence:
    """Shapes whose vertices correspond.

    Attributes
    ----------
    cases : each case's meshes in its own scanner space. A structure has the same faces in all.
    poses : each case's matrix into the templates' space.
    residual_mm : each case's mean distance between its meshes and the surfaces it came with.
    """

    templates: Mapping[str, Mesh]
    cases: Mapping[str, Mapping[str, Mesh]]
    poses: Mapping[str, Array]
    residual_mm: Mapping[str, float]
    skipped: Mapping[str, str]

    def aligned(self, case: str) -> dict[str, Mesh]:
        return {name: mesh.moved(self.poses[case]) for name, mesh in self.cases[case].items()}


def correspond(
    shapes: Shapes, options: CorrespondOptions | None = None, progress: Progress = silent
) -> Correspondence:
    """Align the cases by ICP or their landmarks, then deform a mean template onto each."""
    options = options or CorrespondOptions()
    poses = _poses(shapes, options, progress)
    names = list(next(iter(shapes.cases.values())))
    templates: dict[str, Mesh] = {}
    cases: dict[str, dict[str, Mesh]] = {case: {} for case in shapes.cases}
    residuals = dict.fromkeys(cases, 0.0)
    for name in names:
        targets = [surfaces[name].moved(poses[case]) for case, surfaces in shapes.cases.items()]
        marks = [apply(poses[case], points) for case, points in _landmarks_on(shapes, name).items()]
        task = f"Corresponding {name}"
        progress(task, 0, len(cases))
        try:
            template = _template(targets, shapes.voxel_mm, options)
        except SsmError as error:
            raise SsmError(f"{name}: {error}") from error
        templates[name] = template.mesh
        anchors = _anchors(template, targets, marks, options)
        for n, (case, target) in enumerate(zip(cases, targets, strict=True)):
            mesh = _registered(template, target, options, (anchors, marks[n]) if marks else None)
            cases[case][name] = mesh.moved(np.linalg.inv(poses[case]))
            residuals[case] += surface_distances(cases[case][name], shapes.cases[case][name])[0]
            progress(task, n + 1, len(cases))
    residuals = {case: total / len(names) for case, total in residuals.items()}
    return Correspondence(templates, cases, poses, residuals, shapes.skipped)


def _poses(shapes: Shapes, options: CorrespondOptions, progress: Progress) -> dict[str, Array]:
    typical = list(shapes.cases)[typical_case(list(shapes.cases.values()))]
    counts = {len(shapes.landmarks.get(case, ())) for case in shapes.cases}
    if len(counts) > 1:
        listed = ", ".join(
            f"{case} has {len(shapes.landmarks.get(case, ()))}" for case in shapes.cases
        )
        raise SsmError(f"Every shape needs the same number of landmarks: {listed}.")
    reference = shapes.cases[typical]
    poses: dict[str, Array] = {}
    for case, surfaces in shapes.cases.items():
        progress("Aligning the shapes", len(poses), len(shapes.cases))
        source, target = (
            [meshes[n].vertices for n in reference] for meshes in (surfaces, reference)
        )
        if max(counts) >= 3:
            pose: Pose = "rigid" if options.pose == "rigid" else "similarity"
            start = align(shapes.landmarks[case], shapes.landmarks[typical], pose)
            poses[case] = icp(source, target, options.pose, start, iterations=6)[0]
        else:
            poses[case] = icp_from_any_side(source, target, options.pose)[0]
    return poses


def _landmarks_on(shapes: Shapes, name: str) -> dict[str, Array]:
    """The landmarks that, in the first case, lie nearer to this structure than to any other."""
    if not shapes.landmarks:
        return {}
    first, surfaces = next(iter(shapes.cases.items()))
    gaps = {
        other: lengths(mesh.vertices - shapes.landmarks[first][:, None]).min(axis=1)
        for other, mesh in surfaces.items()
    }
    own = gaps[name] == np.min(list(gaps.values()), axis=0)
    return {case: shapes.landmarks[case][own] for case in shapes.cases}


def _anchors(
    template: Deformable, targets: list[Mesh], marks: list[Array], options: CorrespondOptions
) -> Array:
    """The template's vertex for each landmark: the nearest, over the first cases."""
    gaps = np.zeros((len(marks[0]) if marks else 0, len(template.mesh.vertices)))
    for target, places in zip(targets[:_TEMPLATE_CASES], marks, strict=False):
        gaps += lengths(_registered(template, target, options).vertices - places[:, None]) ** 2
    return gaps.argmin(axis=1)


def _template(targets: Sequence[Mesh], voxel_mm: float, options: CorrespondOptions) -> Deformable:
    """Two rounds: the second meshes the mean corresponded shape, which keeps thin parts."""
    some = [
        targets[n] for n in np.unique(np.linspace(0, len(targets) - 1, _TEMPLATE_CASES, dtype=int))
    ]
    area = float(np.median([mesh.area for mesh in some]))
    count = options.vertices or (vertices_for(area, voxel_mm) if voxel_mm else 1500)
    middle = some[int(np.argsort([mesh.area for mesh in some])[len(some) // 2])]
    moved = [mesh.moved(icp([mesh.vertices], [middle.vertices], iterations=6)[0]) for mesh in some]
    first = Deformable(mean_template(moved, count))
    mean = np.mean([_registered(first, mesh, options).vertices for mesh in some], axis=0)
    return Deformable(mean_template([first.untangled(first.mesh.at(mean))], count))


def _registered(
    template: Deformable,
    target: Mesh,
    options: CorrespondOptions,
    landmarks: tuple[Array, Array] | None = None,
) -> Mesh:
    if options.method == "nonrigid":
        return registered(template, target, landmarks)
    moved = template.mesh.moved(affine_onto(template.mesh, target))
    return template.untangled(moved.at(nearest_on(target, moved.vertices).points))
