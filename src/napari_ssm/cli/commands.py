"""What each command does: call the library, and print. Each imports only what it needs."""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..archives.models import load_model, save_model
from ..errors import SsmError
from ..io.cohort import read_cohort
from ..io.files import replacing
from ..io.tables import write_table
from ..options import CorrespondOptions, TrainOptions
from ..progress import Progress
from .parser import options_from


@contextmanager
def _bar() -> Iterator[Progress]:
    """A bar on a terminal; elsewhere, a line now and then."""
    with tqdm(leave=False, disable=None) as bar:
        last: list[object] = []

        def show(task: str, done: int, total: int) -> None:
            if not bar.disable:
                if task != bar.desc:
                    bar.set_description_str(task, refresh=False)
                    bar.reset(total)
                bar.update(done - bar.n)
            elif total >= 200 and last != [task, 10 * done // total]:
                last[:] = task, 10 * done // total
                print(f"{task}: {done} of {total}", file=sys.stderr)

        yield show


def _report(rows: list[dict[str, Any]], out: Path) -> int:
    """Print what needs attention. Returns 1 if a whole scan failed."""
    failed = [row for row in rows if "structure" not in row]
    for row in rows:
        if row["status"] in ("review", "failed"):
            what = " ".join(filter(None, (row["case"], row.get("structure"))))
            print(f"{what}: {row['status']}: {row['note']}", file=sys.stderr)
    for case in sorted({row["case"] for row in rows if row["status"] == "edited"}):
        print(f"{case}: kept its edits; --overwrite-edits fits it afresh.")
    cases = len({row["case"] for row in rows})
    print(f"{cases - len(failed)} of {cases} fitted. The volumes are in {out / 'volumes.csv'}.")
    return int(bool(failed))


def _has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def demo(given: Namespace) -> int:
    from ..samples import sample_scan

    if given.out is None and _has_display():
        from ..gui.launch import launch

        launch(str(sample_scan()), fit=True)
        return 0
    from ..archives.fits import load_fit
    from ..batch import fit_scans
    from ..io.images import read_volume
    from ..picture import three_planes

    out, model = given.out or Path("napari-ssm-demo"), load_model("deep-brain")
    print(
        f"Fitting the sample scan. The first run also compiles a few kernels.\n{model.about.notice}"
    )
    rows = fit_scans(model, [sample_scan()], out)
    for row in (row for row in rows if row.get("volume_mm3")):
        print(f"  {row['structure']:24}{row['volume_mm3']:8.0f} mm3  {row['status']}")
    fit = load_fit(out / f"{rows[0]['case']}.ssmfit")
    with replacing(out / "colin27.png") as temporary:
        three_planes(fit, read_volume(sample_scan())).savefig(temporary)
    print(f"The picture is {out / 'colin27.png'}.")
    return _report(rows, out)


def view(given: Namespace) -> None:
    if not _has_display():
        raise SsmError("There is no display to open napari on.")
    from ..gui.launch import launch

    launch(given.path, given.orientation)


def fit(given: Namespace) -> int:
    from ..batch import fit_scans

    model = load_model(given.model)
    if model.about.notice:
        print(model.about.notice)
    with _bar() as progress:
        rows = fit_scans(
            model,
            given.images,
            given.out,
            orientation=given.orientation,
            start_mm=given.start,
            overwrite_edits=given.overwrite_edits,
            progress=progress,
        )
    return _report(rows, given.out)


def train(given: Namespace) -> None:
    from ..training import accuracy_report, train_model

    if given.out.suffix != ".ssm" or given.out.is_dir():
        raise SsmError(f"{given.out}: the model must be a file whose name ends in .ssm.")
    options, cohort = (
        options_from(given, TrainOptions),
        read_cohort(given.cohort, given.orientation),
    )
    checkpoints = given.out.with_suffix(".ssm.training")
    with _bar() as progress:
        model = train_model(
            cohort,
            options,
            name=given.out.stem,
            structures=given.structures,
            start=given.start and load_model(given.start),
            checkpoints=checkpoints,
            progress=progress,
        )
    save_model(model, given.out)
    shutil.rmtree(checkpoints, ignore_errors=True)
    print(f"Wrote {given.out}.\n{accuracy_report(model)}")


def correspond(given: Namespace) -> int:
    from ..batch import correspond_cohort, fit_cohort_labels

    cohort = read_cohort(given.cohort, given.orientation).only(given.structures)
    options = options_from(given, CorrespondOptions)
    if given.model and options != CorrespondOptions():
        raise SsmError(
            "--model brings its own template, so --method, --pose and --vertices don't apply."
        )
    with _bar() as progress:
        if given.model:
            model = load_model(given.model)
            rows = fit_cohort_labels(model, cohort, given.out, given.overwrite_edits, progress)
            return _report(rows, given.out)
        found = correspond_cohort(cohort, given.out, options, progress)
    for case, cause in found.skipped.items():
        print(f"Skipped {case}: {cause}", file=sys.stderr)
    worst = max(found.residual_mm, key=found.residual_mm.__getitem__)
    print(f"Corresponded {len(found.cases)} cases into {given.out}.")
    print(f"The worst residual is {found.residual_mm[worst]:.2f} mm, in {worst}.")
    return 0


def evaluate(given: Namespace) -> None:
    from .. import evaluation

    with _bar() as progress:
        rows = evaluation.evaluate(given.results, given.cohort, given.orientation, progress)
    write_table(given.results / "evaluation.csv", rows, evaluation.COLUMNS)
    print(f"{len({row['case'] for row in rows})} cases".ljust(26) + "   Dice  Mean mm  HD95 mm")
    for row in evaluation.summary(rows):
        print(f"{row['structure']:26}{row['dice']:7.3f}{row['mean_mm']:9.2f}{row['hd95_mm']:9.2f}")


def project(given: Namespace) -> None:
    from .. import projection

    model = load_model(given.model)
    with _bar() as progress:
        rows = projection.project(given.results, model, progress)
    write_table(given.results / "scores.csv", rows, projection.score_columns(model))
    for row in (row for row in rows if "note" in row):
        print(f"Skipped {row['case']}: {row['note']}", file=sys.stderr)
    print(f"Wrote {given.results / 'scores.csv'}.")
