"""The command's arguments. Imports nothing heavy, so that --help is quick."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from ..options import CorrespondOptions, Options, TrainOptions

AnyOptions = TypeVar("AnyOptions", bound=Options)

_MODELS = (
    "a .ssm file, or a bundled model: hippocampus, for crops, or deep-brain, which is for "
    "non-commercial use and follows Neuromorphometrics' protocol, not FreeSurfer's"
)
_SHARED: dict[str, dict[str, Any]] = {
    "cohort": {"type": Path, "help": "a folder with images/, labels/ and dseg.tsv"},
    "results": {"type": Path, "metavar": "OUT", "help": "a folder written by fit or correspond"},
    "--structures": {"nargs": "+", "default": [], "metavar": "NAME", "help": "only these"},
    "--orientation": {
        "metavar": "AXES",
        "help": "where the voxel axes point, such as RAS, for files whose header does not say",
    },
    "--overwrite-edits": {"action": "store_true", "help": "replace fits that have been edited"},
}


def options_from(given: Namespace, kind: type[AnyOptions]) -> AnyOptions:
    return kind(**{name: getattr(given, name) for name in kind.model_fields})


def _add_options(parser: ArgumentParser, kind: type[Options]) -> None:
    group = parser.add_argument_group("advanced")
    for name, field in kind.model_fields.items():
        settings: dict[str, Any] = {"type": field.annotation}
        if field.annotation is bool:
            settings = {"action": "store_true"}
        elif get_origin(field.annotation) is Literal:
            settings = {"choices": get_args(field.annotation)}
        elif get_origin(field.annotation) is tuple:
            settings = {"nargs": "+", "type": get_args(field.annotation)[0], "metavar": "N"}
        text = f"{field.description}{f' Default: {field.default}.' if field.default else ''}"
        group.add_argument(
            f"--{name.replace('_', '-')}", default=field.default, help=text, **settings
        )


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="napari-ssm",
        description="Statistical shape models for 3D medical images. For research, not diagnosis.",
    )
    parser.add_argument("--version", action="version", version=version("napari-ssm"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, example: str, *shared: str) -> ArgumentParser:
        epilog = f"example:\n  napari-ssm {name} {example}"
        sub = commands.add_parser(
            name,
            help=text,
            description=text,
            epilog=epilog,
            formatter_class=RawDescriptionHelpFormatter,
        )
        for flag in shared:
            sub.add_argument(flag, **_SHARED[flag])
        return sub

    sub = command("demo", "Fit the sample scan, and show it or write the results.", "-o demo")
    sub.add_argument("-o", "--out", type=Path, help="write here instead of opening a window")

    sub = command("view", "Open napari with the plugin's panel.", "T1.nii.gz", "--orientation")
    sub.add_argument("path", nargs="?", help="a scan, a fit, a model, or an output folder")

    example = "sub-01_T1w.nii.gz sub-02_T1w.nii.gz -o results"
    sub = command("fit", "Fit a model to scans.", example, "--orientation", "--overwrite-edits")
    sub.add_argument("images", nargs="+", type=Path, metavar="IMAGE", help="files or folders")
    sub.add_argument("--model", default="deep-brain", help=f"{_MODELS} (the default)")
    sub.add_argument("-o", "--out", type=Path, required=True, help="the output folder")
    sub.add_argument(
        "--start", nargs=3, type=float, metavar=("R", "A", "S"), help="mm amid the structures"
    )

    example = "sample_volumes/synthetic -o beans.ssm --steps 300"
    text = "Train a model on labelled scans. Run it again to resume."
    sub = command("train", text, example, "cohort", "--structures", "--orientation")
    sub.add_argument("-o", "--out", type=Path, required=True, help="the .ssm file to write")
    sub.add_argument("--from", dest="start", metavar="MODEL", help=f"adapt {_MODELS}")
    _add_options(sub, TrainOptions)

    example, text = "sample_volumes/synthetic -o shapes", "Turn labels into corresponded meshes."
    shared = ("cohort", "--structures", "--orientation", "--overwrite-edits")
    sub = command("correspond", text, example, *shared)
    sub.add_argument("-o", "--out", type=Path, required=True, help="the output folder")
    sub.add_argument("--model", help=f"use the surfaces of {_MODELS}")
    _add_options(sub, CorrespondOptions)

    text = "Compare results with manual labels, in OUT/evaluation.csv."
    command("evaluate", text, "results my_cohort", "results", "cohort", "--orientation")

    text = "Score each shape on a model's modes, in OUT/scores.csv."
    sub = command("project", text, "results --model deep-brain", "results")
    sub.add_argument("--model", required=True, help=_MODELS)
    return parser
