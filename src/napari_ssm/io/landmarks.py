"""Points, as 3D Slicer's markups."""

import json
from collections.abc import Sequence
from pathlib import Path

from ..geometry.transforms import Array
from .files import replacing

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)


def write_landmarks(points: Array, names: Sequence[str], path: Path) -> None:
    """Write (m, 3) points in RAS mm to a `.mrk.json` file."""
    listed = [{"label": n, "position": p} for n, p in zip(names, points.tolist(), strict=True)]
    markups = [{"type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": listed}]
    with replacing(path) as temporary:
        text = json.dumps({"@schema": _SCHEMA, "markups": markups}, indent=1)
        temporary.write_text(text, encoding="utf-8")
