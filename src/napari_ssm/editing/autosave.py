"""Copies of unsaved edits, which outlive a crash."""

import hashlib
import os
from pathlib import Path

from platformdirs import user_state_path

from ..fit import Fit


def autosave_folder() -> Path:
    """The user's state folder, or what `NAPARI_SSM_AUTOSAVE` names."""
    return Path(os.environ.get("NAPARI_SSM_AUTOSAVE") or user_state_path("napari-ssm") / "autosave")


def autosave_path(fit: Fit) -> Path:
    """One file for each scan and model."""
    key = repr((fit.scan.digest or fit.scan.path, fit.grid.shape, fit.model.name, fit.origin))
    return autosave_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.ssmfit"
