"""The forms that `make_forms.py` writes of a real scan, and what a bad one is refused with."""

import csv
import re
import subprocess
import sys

import pytest

CAUSES = {
    "truncated": "truncated",
    "empty": "empty",
    "2D": "2D",
    "colour": "colour",
    "4D": "3 volumes",
    "27 TB": "limit",
    "constant": "blank",
    "no qform": "left and right",
    "mirror": "mirror",
    "missing": "missing",
    "two slices": "share a position",
    "no labelled": "no voxel is labelled",
    "whole numbers": "whole numbers",
    "no faces": "no faces",
    "never placed": "F-2 was never placed",
}


def write_forms(data, out, *flags):
    """Returns the rows that list them."""
    pair = [min((data / "hippocampus/train" / kind).iterdir()) for kind in ("images", "labels")]
    tool = data.parent / "tools/make_forms.py"
    if not tool.exists():
        pytest.skip("make_forms.py is not beside the data")
    subprocess.run([sys.executable, tool, *pair, out, *flags], check=True)
    with (out / "forms.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def refusal(root, row):
    """The pattern of one line with the form's name and cause."""
    cause = next(said for noted, said in CAUSES.items() if noted in row["note"])
    return f"{re.escape(str(root / row['file']))}: .*{cause}.*"
