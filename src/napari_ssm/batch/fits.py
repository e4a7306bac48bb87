"""Many scans or label maps, from files to an output folder."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ..archives.fits import load_fit, save_fit
from ..errors import SsmError
from ..fit import COLUMNS, Fit
from ..fitting import fit_labels, fit_model
from ..geometry.mesh import Mesh
from ..io.cohort import Case, Cohort, values_for, volumes_in
from ..io.files import replacing
from ..io.images import read_volume, write_volume
from ..io.meshes import write_mesh
from ..io.results import Results
from ..model import Model
from ..progress import Progress, counted, silent

Rows = list[dict[str, Any]]


def fit_scans(
    model: Model,
    scans: Sequence[Path],
    out: Path,
    *,
    orientation: str | None = None,
    start_mm: Sequence[float] | None = None,
    overwrite_edits: bool = False,
    progress: Progress = silent,
) -> Rows:
    """Fit each scan, or each scan in a folder, and return the rows written to `volumes.csv`.

    A scan that fails has one row, with no structure. An edited fit is kept unless told otherwise.
    """
    scans = [file for path in scans for file in volumes_in(path) or [path]]
    results = Results(out)

    def fit(path: Path) -> Fit:
        return fit_model(model, read_volume(path, orientation), start_mm)

    _check_origin(results, "scan")
    names = results.begin(model.structures, scans)
    work = {case: partial(fit, path) for case, path in zip(names, scans, strict=True)}
    return _run(model, work, results, overwrite_edits, progress)


def fit_cohort_labels(
    model: Model,
    cohort: Cohort,
    out: Path,
    overwrite_edits: bool = False,
    progress: Progress = silent,
) -> Rows:
    """Put a model's surfaces on each case's labels. Writes what `fit_scans` does, and meshes."""
    values, results = values_for(model.structures, cohort.structures), Results(out)
    if not values:
        raise SsmError(
            f"The cohort has none of {model.about.name}'s structures, by name or number."
        )

    def fit(case: Case) -> Fit:
        scan = case.read_image() if case.image else None
        return fit_labels(model, case.read_labels(), scan, values)

    _check_origin(results, "labels")
    names = results.begin(model.structures, list(cohort.sources.values()))
    work = {name: partial(fit, case) for name, case in zip(names, cohort.cases, strict=True)}
    return _run(model, work, results, overwrite_edits, progress, with_meshes=True)


def write_fit(fit: Fit, results: Results, case: str) -> Rows:
    """Write one case's fit and label map, and return its rows of `volumes.csv`."""
    save_fit(fit, results.fit_path(case))
    write_volume(fit.labels, results.labels_path(case))
    return [{"case": case, **row} for row in fit.table()]


def save_in_place(fit: Fit, path: Path) -> None:
    """Save a fit. If it is a case of an output folder, that folder's other files follow it."""
    results, case = Results(path.parent), path.stem
    if not any(row["case"] == case for row in results.rows("volumes.csv")):
        save_fit(fit, path)
        return
    same_scan = not path.exists() or load_fit(path).scan.same_as(fit.scan)
    if not same_scan or {s.name: s.number for s in results.structures()} != fit.numbers:
        raise SsmError(f"{path}: is the result of another scan or model; choose another name.")
    results.update("volumes.csv", write_fit(fit, results, case), COLUMNS)
    if any(results.mesh_path(case, name).exists() for name in fit.meshes):
        write_meshes(results, case, fit.usable, list(fit.meshes))


def _check_origin(results: Results, origin: str) -> None:
    """Fits to scans and fits to labels of the same people would count each of them twice."""
    listed = (results.fit_path(row["case"]) for row in results.rows("volumes.csv"))
    for path in islice(filter(Path.exists, listed), 1):
        try:
            found = load_fit(path).origin
        except SsmError:  # reported when that case is reached
            return
        if found != origin:
            kind = "scans" if found == "scan" else "labels"
            raise SsmError(f"{results.folder}: holds fits to {kind}; choose another folder.")


def _run(
    model: Model,
    work: Mapping[str, Callable[[], Fit]],
    results: Results,
    overwrite_edits: bool,
    progress: Progress,
    with_meshes: bool = False,
) -> Rows:
    with replacing(results.folder / "NOTICE.txt") as notice:
        text = f"Made with the napari-ssm model {model.about.name}, for research, not diagnosis."
        notice.write_text(f"{text}\n{model.about.notice}\n", encoding="utf-8")
    rows: Rows = []
    try:
        for case in counted(list(work), "Fitting", progress):
            path, meshes = results.fit_path(case), {}
            replaceable = overwrite_edits or not path.exists()
            try:
                old = None if replaceable else _earlier(path)
                replaceable = not (old and old.edits)
                fit = old if old and old.edits else work[case]()
                if not fit.usable:
                    cause = next(iter(fit.quality.values())).note
                    raise SsmError(f"Every structure failed; for the first, {cause}.")
                rows += write_fit(fit, results, case)
                meshes = fit.usable
            except SsmError as error:
                rows.append({"case": case, "status": "failed", "note": str(error)})
                for stale in (path, results.labels_path(case)) if replaceable else ():
                    stale.unlink(missing_ok=True)
            if with_meshes:
                write_meshes(results, case, meshes, list(model.shape.counts))
    finally:
        results.update("volumes.csv", rows, COLUMNS)
    return rows


def _earlier(path: Path) -> Fit:
    try:
        return load_fit(path)
    except SsmError as error:
        raise SsmError(f"{error} It may hold edits; --overwrite-edits replaces it.") from error


def write_meshes(
    results: Results, case: str, meshes: Mapping[str, Mesh], names: Sequence[str]
) -> None:
    for name in names:
        if name in meshes:
            write_mesh(meshes[name], results.mesh_path(case, name))
        else:
            results.mesh_path(case, name).unlink(missing_ok=True)
