"""Cohorts: labelled scans in a folder, or in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from ..errors import SsmError
from ..geometry.volume import LabelMap, Structure, Volume
from .files import VOLUME_SUFFIXES, PathLike, case_name, has_suffix
from .images import read_labels, read_volume
from .tables import read_structures


@dataclass(frozen=True)
class Case:
    """One person's labels and scan. Files are read when asked for, and not kept."""

    name: str
    labels: Path | LabelMap
    image: Path | Volume | None = None
    orientation: str | None = None

    def read_labels(self) -> LabelMap:
        if isinstance(self.labels, LabelMap):
            return self.labels
        return read_labels(self.labels, self.orientation)

    def read_image(self) -> Volume:
        if self.image is None:
            raise SsmError(f"{self.name}: has labels, but no scan of the same name in images/.")
        if isinstance(self.image, Volume):
            return self.image
        return read_volume(self.image, self.orientation)


@dataclass(frozen=True)
class Cohort:
    """Cases, and the structure that each value in their label maps stands for."""

    cases: tuple[Case, ...]
    structures: Mapping[int, Structure]
    unlabelled: tuple[str, ...] = ()

    @property
    def sources(self) -> dict[str, Path]:
        """Each case's label file; for labels that have none, its name."""
        files = (c.labels if isinstance(c.labels, Path) else c.labels.path for c in self.cases)
        return {c.name: file or Path(c.name) for c, file in zip(self.cases, files, strict=True)}

    def only(self, names: Sequence[str]) -> Cohort:
        """Keep the named structures; all of them if none is named."""
        known = [s.name for s in self.structures.values()]
        for name in names:
            if name not in known:
                near = ", ".join(get_close_matches(name, known, cutoff=0.5) or known)
                raise SsmError(f"The cohort has no structure '{name}'. It has {near}.")
        kept = {value: s for value, s in self.structures.items() if s.name in names or not names}
        return replace(self, structures=kept)


def values_for(wanted: Sequence[Structure], listed: Mapping[int, Structure]) -> dict[str, int]:
    """The label value of each wanted structure: by name, or by number if no name matches."""
    by_name = {structure.name.casefold(): value for value, structure in listed.items()}
    by_number = {structure.number: value for value, structure in listed.items()}
    named = {s.name: by_name[s.name.casefold()] for s in wanted if s.name.casefold() in by_name}
    return named or {s.name: by_number[s.number] for s in wanted if s.number in by_number}


def case_names(paths: Sequence[Path]) -> list[str]:
    """A different name for each path. Where two would clash, a folder's name goes in front."""
    paths = [path.absolute() for path in paths]
    groups: dict[str, list[Path]] = {}
    for path in paths:
        groups.setdefault(case_name(path).casefold(), []).append(path)
    names = []
    for path in paths:
        group = groups[case_name(path).casefold()]
        telling = [
            folder
            for depth, folder in enumerate(reversed(path.parts[1:-1]), 2)
            if len({other.parts[-depth:][0] for other in group}) > 1
        ]
        siblings = sum(other.parent == path.parent for other in group) > 1
        own = path.name.replace(".", "_") if siblings else case_name(path)
        names.append("_".join([*reversed(telling), own]))
    clashes = Counter(name.casefold() for name in names)
    for path, name in zip(paths, names, strict=True):
        if clashes[name.casefold()] > 1:
            raise SsmError(f"{path}: is given twice, or another input would also be '{name}'.")
    return names


def volumes_in(folder: Path) -> list[Path]:
    """The image files in a folder, without hidden ones."""
    files = (p for p in folder.glob("*") if not p.name.startswith("."))
    return sorted(path for path in files if has_suffix(path, *VOLUME_SUFFIXES))


def _by_case(paths: Sequence[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in paths:
        if found.setdefault(case_name(path), path) != path:
            raise SsmError(f"{path}: is the same case as {found[case_name(path)].name}; keep one.")
    return found


def numbered_structures(labels: LabelMap) -> dict[int, Structure]:
    """Name each value of a label map by its number."""
    return {n: Structure(f"label-{n}", n) for n in np.unique(labels.data).tolist() if n}


def read_cohort(folder: PathLike, orientation: str | None = None) -> Cohort:
    """List a folder that has `labels/`, and optionally `images/` and `dseg.tsv`."""
    folder = Path(folder)
    labels = _by_case(volumes_in(folder / "labels"))
    if not labels:
        raise SsmError(f"{folder}: not a cohort; it needs a labels/ folder of label maps.")
    series = sorted(path for path in (folder / "images").glob("[!.]*") if path.is_dir())
    images = _by_case(volumes_in(folder / "images") + series)
    cases = tuple(Case(name, path, images.get(name), orientation) for name, path in labels.items())
    if (folder / "dseg.tsv").exists():
        structures = read_structures(folder / "dseg.tsv")
    else:
        structures = numbered_structures(cases[0].read_labels())
    return Cohort(cases, structures, tuple(name for name in images if name not in labels))
