"""A cohort as a ShapeWorks project, in LPS mm like the volumes that ShapeWorks reads."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..archives.fits import load_fit
from ..correspondence.shapes import Shapes, shapes_of
from ..geometry.mesh import Mesh
from ..geometry.transforms import LPS, MIRROR, Array, apply
from ..io.cohort import read_cohort
from ..io.files import file_safe
from ..io.label_tables import chosen
from ..io.landmarks import write_landmarks
from ..io.meshes import write_mesh
from ..io.results import Results
from ..io.tables import write_text
from ..progress import Progress, counted
from ..shape.model import hand_of
from ..shape.procrustes import align, procrustes
from .content import Hints

log = logging.getLogger(__name__)


def write_project(
    folder: Path, path: Path, names: Sequence[str], hints: Hints, progress: Progress
) -> list[Path]:
    """Each case's meshes and, if their vertices correspond, those as its particles."""
    if any(folder.glob("*.ssmfit")):
        shapes = _fitted(Results(folder), names, progress)
    else:
        cohort = read_cohort(folder, hints.orientation, hints.space).only(names)
        shapes = shapes_of(cohort, progress)
    for case, cause in shapes.skipped.items():
        log.warning("Skipped %s: %s", case, cause)
    poses = _alignments(shapes.cases) if shapes.correspond else {}
    rows, written = [], [path]

    def file(row: dict[str, str], key: str, name: str) -> Path:
        row[key] = f"{path.stem}_files/{file_safe(name)}"
        written.append(path.parent / row[key])
        return written[-1]

    for case in counted(list(shapes.cases), "Writing the shapes", progress):
        row = {"name": case}
        for name, mesh in shapes.cases[case].items():
            stem, key = f"{case}_{name}", re.sub(r"\s", "-", name)
            write_mesh(mesh, file(row, f"shape_{key}", f"{stem}.vtk"), space="LPS")
            if case in poses:
                row[f"groomed_{key}"] = row[f"shape_{key}"]
                row[f"alignment_{key}"] = " ".join(map(str, (LPS @ poses[case] @ LPS).ravel()))
                for kind, matrix in (("local", np.eye(4)), ("world", poses[case])):
                    target = file(row, f"{kind}_particles_{key}", f"{stem}_{kind}.particles")
                    write_landmarks(apply(matrix, mesh.vertices), (), target)
        rows.append(row)
    write_text(path, json.dumps({"data": rows}, indent=1))
    return written


def _fitted(results: Results, names: Sequence[str], progress: Progress) -> Shapes:
    """The cases whose structures all succeeded, and were not excluded in review."""
    wanted, decisions = [s.name for s in chosen(results.structures(), names)], results.decisions()
    cases, skipped = {}, {}
    for case in counted(results.cases(), "Reading the fits", progress):
        usable = load_fit(path).usable if (path := results.fit_path(case)).exists() else {}
        omitted = case in decisions and any(map(decisions[case].omits, wanted))
        if omitted or not usable.keys() >= set(wanted):
            skipped[case] = "one of its structures failed, or was excluded in review."
        else:
            cases[case] = {name: usable[name] for name in wanted}
    return Shapes(cases).without(skipped)


def _alignments(cases: Mapping[str, Mapping[str, Mesh]]) -> dict[str, Array]:
    """Each case's rigid pose in the cohort's mean, which mirrors a case of the other side."""
    name, first = next(iter(next(iter(cases.values())).items()))
    flips = [MIRROR if hand_of(own[name], first.faces) < 0 else np.eye(4) for own in cases.values()]
    points = [
        apply(flip, np.vstack([mesh.vertices for mesh in own.values()]))
        for flip, own in zip(flips, cases.values(), strict=True)
    ]
    mean = procrustes(np.array(points), "rigid").mean(axis=0)
    poses = (align(own, mean, "rigid") @ flip for own, flip in zip(points, flips, strict=True))
    return dict(zip(cases, poses, strict=True))
