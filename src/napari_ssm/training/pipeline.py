"""From a cohort to a model."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..appearance import Appearance, Lesson, appearance_class
from ..appearance.aam.appearance import ActiveAppearance
from ..appearance.learned.appearance import Learned
from ..appearance.scene import Example
from ..correspondence.register import correspond
from ..correspondence.shapes import Shapes
from ..correspondence.sides import MIRRORED, both_sides
from ..errors import SsmError
from ..geometry.mesh import Mesh
from ..geometry.tangles import untangled
from ..geometry.transforms import Array, apply
from ..geometry.volume import Structure
from ..io.cohort import Case, Cohort, read_cohort, values_for
from ..io.files import PathLike
from ..model import About, Model
from ..options import SearchOptions, ShapeOptions, TrainOptions
from ..progress import Progress, counted, silent
from ..registration.frame import frame_poses, level_spacings, train_locator
from ..registration.locator import Locator, pyramid
from ..registration.nonrigid import registered
from ..registration.symmetry import find_twins
from ..shape.decompositions import CURVATURES
from ..shape.model import ShapeModel, aligned_shapes, model_of
from ..shape.population import Population
from ..shape.procrustes import align
from .calibration import calibrate
from .examples import examples_of, one_side_in_frame, usable_shapes
from .shapes import identity, provenance

_LEAST_CASES = 3
_MOST_LEFT_OUT = 20


def train_model(
    cohort: Cohort | PathLike,
    options: TrainOptions | None = None,
    *,
    name: str = "model",
    structures: Sequence[str] = (),
    start: Model | None = None,
    checkpoints: PathLike | None = None,
    progress: Progress = silent,
) -> Model:
    """Train a model on labelled scans.

    A sixth of the cases are left out at first, to measure accuracy and to calibrate sigma and
    quality. The model that is returned has then learned from them too. Cases that can't be used
    are listed in `provenance["skipped"]`.

    Parameters
    ----------
    structures : the names to train; all by default.
    start : a model to adapt. Its templates, frame and structures are kept.
    checkpoints : a folder in which long training keeps its state, so that the same call resumes.
    """
    options = options or TrainOptions()
    method = appearance_class(options)
    method.check_can_train()
    if options.decomposition in CURVATURES:
        raise SsmError(
            f"A {options.decomposition} model is for exploring and scoring shapes, and can't be "
            "fitted to scans. Build it from the shapes alone, or choose another decomposition."
        )
    cohort = cohort if isinstance(cohort, Cohort) else read_cohort(cohort)
    if start and structures:
        raise SsmError("An adapted model keeps all its structures, so none can be chosen.")
    cohort = _as_model_names(cohort, start) if start else cohort.only(structures)
    cohort, shapes = usable_shapes(cohort, options.mirror or options.either_side, progress)
    if len(shapes.cases) < (1 if start else _LEAST_CASES):
        causes = "".join(f" {case}: {cause}" for case, cause in list(shapes.skipped.items())[:3])
        raise SsmError(f"Too few usable cases to train on ({len(shapes.cases)}).{causes}")
    cases = [case for case in cohort.cases if case.name in shapes.cases]
    left_out = _left_out(cases, options.seed)

    if start:
        model, shape, population = start, start.shape, start.population
        poses = _located(start, cases, progress)
        sides: Mapping[str, Mapping[str, Mesh]] = {
            key: {n: registered(start.deformables[n], mesh) for n, mesh in surfaces.items()}
            for key, surfaces in one_side_in_frame(shapes, poses, model.twins).cases.items()
        }
    else:
        twins = find_twins({n: mesh.vertices for n, mesh in shapes.cases[cases[0].name].items()})
        locator, poses = _locator(cases, shapes, twins, progress)
        found = correspond(one_side_in_frame(shapes, poses, twins), options, progress)
        sides, names = found.cases, [s.name for s in cohort.structures.values()]
        wholes = {key: both_sides(sides, key, twins, names) for key in sides}
        clean = both_sides(dict.fromkeys(("", MIRRORED), found.templates), "", twins, names)
        seen = [w for key, w in wholes.items() if key.removesuffix(MIRRORED) not in left_out]
        (first, _), (shape, population) = (_shape(x, clean, options) for x in (seen, list(wholes.values())))
        locator = replace(locator, either_side=options.either_side or (options.mirror and not twins))
        model = Model(tuple(cohort.structures.values()), first, twins=twins, locator=locator)
    model = replace(model, search=options.part(SearchOptions))

    values = {structure.name: value for value, structure in cohort.structures.items()}
    examples: list[Example] = []
    for case, pose in zip(counted(cases, "Preparing the scans", progress), poses, strict=True):
        examples += examples_of(model, case, pose, cohort.structures, sides)
    lesson = Lesson(
        examples,
        [n for n, example in enumerate(examples) if example.case not in left_out],
        {name: shape.faces[name] for name in examples[0].points},
        bool(model.twins),
        options,
        Path(checkpoints) / _digest(examples, options, start) if checkpoints else None,
    )
    stages: Iterator[Appearance]
    if start and isinstance(start.appearance, Learned):
        stages = start.appearance.continued(lesson, progress)
    else:
        stages = method.train(lesson, progress)
    refiners = ActiveAppearance.train(lesson, progress) if options.refine else iter(())
    model = replace(model, appearance=next(stages), refiner=next(refiners, None))
    measured = [e for e in examples[:: 1 + bool(model.twins)] if e.case in left_out or not left_out]
    taught = [examples[n] for n in lesson.first]
    calibration = calibrate(model, taught, measured, values, options.seed, progress)
    if start and start.calibration:  # a few scans say how well it does, but not how it fails
        old = start.calibration
        calibration = replace(
            old, dice=calibration.dice, cases=len(measured), left_out=bool(left_out)
        )
    appearance = next(stages)
    if lesson.checkpoint:
        for file in lesson.checkpoint.parent.glob(f"{lesson.checkpoint.name}.*"):
            file.unlink()
    return replace(
        model,
        shape=shape,
        population=population,
        appearance=appearance,
        refiner=next(refiners, None),
        calibration=calibration,
        about=replace(_about(name, options, start), digest=identity(shape, calibration.dice)),
        provenance=provenance(len(cases), options) | {"skipped": dict(shapes.skipped)},
    )


def accuracy_report(model: Model) -> str:
    """The accuracy to expect, and the cases that training could not use."""
    lines = [f"Skipped {case}: {why}" for case, why in model.provenance.get("skipped", {}).items()]
    if measured := model.calibration:
        where = (
            "left out of training" if measured.left_out else "of the training cases, so optimistic"
        )
        lines.append(f"Expected Dice, measured on {measured.cases} {where}:")
        rows = {**measured.dice, "Mean": float(np.mean(list(measured.dice.values())))}
        lines += [f"  {name:{max(map(len, rows))}}  {dice:.3f}" for name, dice in rows.items()]
    return "\n".join(lines)


def _left_out(cases: Sequence[Case], seed: int) -> set[str]:
    count = min(int(np.ceil(len(cases) / 6)), _MOST_LEFT_OUT) if len(cases) >= _LEAST_CASES else 0
    return {cases[n].name for n in np.random.default_rng(seed).permutation(len(cases))[:count]}


def _locator(
    cases: Sequence[Case], shapes: Shapes, twins: Mapping[str, str], progress: Progress
) -> tuple[Locator, list[Array]]:
    surfaces = list(shapes.cases.values())
    poses = frame_poses(surfaces, twins, progress)
    spacings = level_spacings(cases[0].read_image())
    pyramids = [
        pyramid(c.read_image(), spacings) for c in counted(cases, "Reading scans", progress)
    ]
    points = [
        apply(np.linalg.inv(pose), mesh.vertices[::20])
        for case, pose in zip(surfaces[:10], poses, strict=False)
        for mesh in case.values()
    ]
    return train_locator(pyramids, spacings, poses, np.vstack(points), bool(twins), progress)


def _located(model: Model, cases: Sequence[Case], progress: Progress) -> list[Array]:
    if model.locator is None or not isinstance(model.appearance, Learned):
        raise SsmError(f"{model.about.name} has no learned appearance to adapt; train afresh.")
    return [
        model.locator.locate(c.read_image())[0].pose for c in counted(cases, "Locating", progress)
    ]


def _shape(
    shapes: Sequence[Mapping[str, Mesh]], clean: Mapping[str, Mesh], options: ShapeOptions
) -> tuple[ShapeModel, Population]:
    """The shape model, with its mean placed where the shapes lie in the frame and untangled."""
    aligned = aligned_shapes(shapes, options)
    shape = model_of(aligned, shapes[0], options)
    population = Population.of(shape, aligned)
    placed = np.mean([np.vstack([mesh.vertices for mesh in s.values()]) for s in shapes], axis=0)
    matrix = align(shape.mean, placed, "similarity")
    mean = apply(matrix, shape.mean)
    for name, part in shape.parts.items():
        own = apply(align(clean[name].vertices, mean[part], "similarity"), clean[name].vertices)
        mean[part] = untangled(clean[name].at(mean[part]), own).vertices
    # Three digits are plenty for a mode, and halve its size in an archive.
    basis = (matrix[:3, :3] @ shape.basis).astype(np.float16).astype(np.float32)
    total = shape.total_variance * np.linalg.det(matrix) ** (2 / 3)
    return replace(shape, mean=mean, basis=basis, total_variance=float(total)), population


def _as_model_names(cohort: Cohort, model: Model) -> Cohort:
    """The cohort's values for the model's structures, matched by name or else by number."""
    values = values_for(model.structures, cohort.structures)
    if missing := [s.name for s in model.structures if s.name not in values]:
        raise SsmError(
            f"To adapt {model.about.name}, the cohort needs labels of {', '.join(missing)}."
        )
    return replace(cohort, structures={values[s.name]: s for s in model.structures})


def _digest(examples: Sequence[Example], options: TrainOptions, start: Model | None) -> str:
    """Names a checkpoint, so that other data or options never resume from it."""
    chosen = (options.steps, options.seed, options.fluid, options.regularisation)
    digest = hashlib.sha256(repr(chosen).encode())
    if start and isinstance(start.appearance, Learned):
        digest.update(start.appearance.network)
    for example in examples:
        digest.update(repr(list(example.values.values())).encode())
        digest.update(np.round(example.scan.data[::4, ::4, ::4], 1).tobytes())
        digest.update(example.labels.data.tobytes())
    return digest.hexdigest()[:16]


def _about(name: str, options: TrainOptions, start: Model | None) -> About:
    """An adapted model stays under its source's credit and licence."""
    old = start.about if start else About()
    credit, licence = (
        "; ".join(filter(None, pair))
        for pair in ((old.credit, options.credit), (old.licence, options.licence))
    )
    return About(name, options.protocol or old.protocol, credit, licence)
