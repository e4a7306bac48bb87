"""A cohort's corresponded shapes, from its folder to an output folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..archives.models import save_model
from ..correspondence.register import Correspondence, correspond
from ..correspondence.shapes import shapes_of
from ..errors import SsmError
from ..geometry.volume import Structure
from ..io.cohort import Cohort
from ..io.results import Results
from ..io.tables import write_table
from ..options import CorrespondOptions
from ..progress import Progress, silent
from ..training import shapes_only
from .fits import Rows, write_meshes


def correspond_cohort(
    cohort: Cohort, out: Path, options: CorrespondOptions, progress: Progress = silent
) -> Correspondence:
    """Correspond a cohort's labels, and write the result."""
    found = correspond(shapes_of(cohort, progress), options, progress)
    sources = cohort.sources
    write_correspondence(found, tuple(cohort.structures.values()), sources, out)
    return found


def write_correspondence(
    found: Correspondence, structures: Sequence[Structure], sources: Mapping[str, Path], out: Path
) -> None:
    """Write each case's meshes, `residuals.csv`, and their model as `shapes.ssm`."""
    results = Results(out)
    if any(out.glob("*.ssmfit")):
        raise SsmError(f"{out}: holds fits, whose templates differ; choose another folder.")
    names = dict(zip(sources, results.begin(structures, list(sources.values())), strict=True))
    meshes = {names[case]: surfaces for case, surfaces in found.cases.items()}
    for case in results.cases():  # also clears the meshes of an earlier run's template
        write_meshes(results, case, meshes.get(case, {}), [s.name for s in structures])
    rows: Rows = [
        {"case": names[c], "residual_mm": round(mm, 3)} for c, mm in found.residual_mm.items()
    ]
    rows += [{"case": names[case], "note": cause} for case, cause in found.skipped.items()]
    write_table(out / "residuals.csv", rows, ("case", "residual_mm", "note"))
    if len(meshes) > 1:
        model = shapes_only(list(meshes.values()), name="shapes")
        save_model(replace(model, structures=tuple(structures)), out / "shapes.ssm")
