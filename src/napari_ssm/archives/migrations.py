"""Bringing what earlier releases stored up to the present format."""

from typing import Any


def current_model(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["version"] < 2:
        stored["shape"] |= {"limit": {"method": "box"}, "curvature": None}
        stored |= {"search": {}, "refiner": None, "population": None}
    return stored
