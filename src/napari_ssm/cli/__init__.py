"""The `napari-ssm` command."""

import io
import os
import sys
from collections.abc import Sequence

from ..errors import SsmError
from .parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    given = build_parser().parse_args(arguments)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small: more only spin
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    from . import commands

    try:
        return int(getattr(commands, given.command)(given) or 0)
    except SsmError as error:
        print(f"napari-ssm: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("napari-ssm: interrupted.", file=sys.stderr)
        return 130
