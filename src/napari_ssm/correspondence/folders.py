"""The shapes in a cohort's folder, whether it holds labels, meshes or 2D outlines."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import SsmError
from ..geometry.curves import curve, is_closed
from ..io.cohort import read_cohort
from ..io.files import PathLike
from ..io.planar import Drawn, by_case, is_planar, read_drawn
from ..progress import Progress, silent
from .shapes import Shapes, shapes_of


def read_shapes(
    folder: PathLike,
    structures: Sequence[str] = (),
    orientation: str | None = None,
    space: str | None = None,
    progress: Progress = silent,
) -> Shapes:
    """Read and check a cohort's shapes; of all its structures, unless some are named."""
    if not is_planar(Path(folder)):
        return shapes_of(read_cohort(folder, orientation, space).only(structures), progress)
    drawn, skipped, files = {}, {}, by_case(Path(folder) / "landmarks", ".pts", ".csv")
    for case, path in files.items():
        try:
            drawn[case] = read_drawn(path)
        except SsmError as error:
            skipped[case] = str(error)
    return drawn_shapes(drawn, structures, skipped, files)


def drawn_shapes(
    drawn: Mapping[str, Drawn],
    structures: Sequence[str] = (),
    skipped: Mapping[str, str] | None = None,
    sources: Mapping[str, Path] | None = None,
) -> Shapes:
    """2D cases as shapes. One that is not drawn the way that most are is set aside."""

    def kind(one: Drawn) -> str:
        if one.are_landmarks:
            return f"{len(one.curves['outline'].vertices)} landmarks"
        return " and ".join("a polygon" if is_closed(c) else "a path" for c in one.curves.values())

    usual = next(iter(Counter(map(kind, drawn.values())).most_common(1)), ("", 0))[0]
    odd = {
        c: f"It has {kind(x)}, and most have {usual}." for c, x in drawn.items() if kind(x) != usual
    }
    cases = {case: dict(one.curves) for case, one in drawn.items() if case not in odd}
    if marked := usual.endswith("landmarks"):  # whether they close is decided once for all
        closed = 2 * sum(is_closed(own["outline"]) for own in cases.values()) >= len(cases)
        cases = {c: {"outline": curve(own["outline"].vertices, closed)} for c, own in cases.items()}
    shapes = Shapes(cases, float(not marked), {**(skipped or {}), **odd}, sources=sources or {})
    return shapes.checked(names=tuple(structures))
