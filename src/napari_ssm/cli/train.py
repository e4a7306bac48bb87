"""Train a model on labelled scans. Run it again to resume."""

import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import SsmError
from ..options import TrainOptions
from .flags import MODELS, add_options, add_shared, options_from
from .terminal import progress_bar

EXAMPLE = "sample_volumes/synthetic -o beans.ssm --steps 300"


def arguments(parser: ArgumentParser) -> None:
    add_shared(parser, "cohort", "--structures", "--orientation", "--space")
    parser.add_argument("-o", "--out", type=Path, required=True, help="the .ssm file to write")
    parser.add_argument("--from", dest="start", metavar="MODEL", help=f"adapt {MODELS}")
    add_options(parser, TrainOptions)


def run(given: Namespace) -> None:
    from ..archives.models import load_model, save_model
    from ..io.cohort import read_cohort
    from ..training import accuracy_report, train_model

    if given.out.suffix != ".ssm" or given.out.is_dir():
        raise SsmError(f"{given.out}: the model must be a file whose name ends in .ssm.")
    options, cohort = (
        options_from(given, TrainOptions),
        read_cohort(given.cohort, given.orientation),
    )
    checkpoints = given.out.with_suffix(".ssm.training")
    with progress_bar() as progress:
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
