"""Turn labels into corresponded meshes."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import SsmError
from ..options import CorrespondOptions
from .flags import MODELS, add_options, add_shared, options_from
from .terminal import progress_bar, report

EXAMPLE = "sample_volumes/synthetic -o shapes"


def arguments(parser: ArgumentParser) -> None:
    add_shared(parser, "cohort", "--structures", "--orientation", "--space", "--overwrite-edits")
    parser.add_argument("-o", "--out", type=Path, required=True, help="the output folder")
    parser.add_argument("--model", help=f"use the surfaces of {MODELS}")
    add_options(parser, CorrespondOptions)


def run(given: Namespace) -> int:
    from ..archives.models import load_model
    from ..batch.fits import fit_cohort_labels
    from ..batch.shapes import correspond_cohort
    from ..io.cohort import read_cohort

    cohort = read_cohort(given.cohort, given.orientation).only(given.structures)
    options = options_from(given, CorrespondOptions)
    if given.model and options != CorrespondOptions():
        raise SsmError(
            "--model brings its own template, so --method, --pose and --vertices don't apply."
        )
    with progress_bar() as progress:
        if given.model:
            model = load_model(given.model)
            rows = fit_cohort_labels(model, cohort, given.out, given.overwrite_edits, progress)
            return report(rows, given.out)
        found = correspond_cohort(cohort, given.out, options, progress)
    for case, cause in found.skipped.items():
        print(f"Skipped {case}: {cause}", file=sys.stderr)
    worst = max(found.residual_mm, key=found.residual_mm.__getitem__)
    print(f"Corresponded {len(found.cases)} cases into {given.out}.")
    print(f"The worst residual is {found.residual_mm[worst]:.2f} mm, in {worst}.")
    return 0
