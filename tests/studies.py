"""Helpers for the tests of batches and statistics."""

import csv
import os
from dataclasses import dataclass

from napari_ssm.batch.sources import ScanSource
from napari_ssm.cli import main


def run(*words):
    return main([str(word) for word in words])


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


def files(folder):
    """The content of everything in a folder, hidden files too."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


@dataclass(frozen=True)
class Deadly(ScanSource):
    """A scan that ends whichever process fits it."""

    def fit(self, model, volume):
        os._exit(1)
