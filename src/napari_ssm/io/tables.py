"""Tables: label names in, results out."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..errors import SsmError
from ..geometry.volume import Structure
from .files import reading, replacing

_FREESURFER_COLOURS = {
    (4, 43): "#781286",
    (10, 49): "#00760e",
    (11, 50): "#7abadc",
    (12, 51): "#ec0db0",
    (13, 52): "#0c30ff",
    (16,): "#779fb0",
    (17, 53): "#dcd814",
    (18, 54): "#67ffff",
    (26, 58): "#ffa500",
}
_FORMULA = re.compile(r"^(?='*[=+\-@\t\r])")
_ESCAPED_FORMULA = re.compile(r"^'(?='*[=+\-@\t\r])")


def read_table(path: Path, required: Sequence[str]) -> list[dict[str, str]]:
    """The rows under the first line that names the required columns, keyed in lower case."""
    with reading(path, "a UTF-8 table"):
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        for delimiter in "\t,;":
            rows = (
                [cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)
            )
            for row in rows:
                header = [cell.lower() for cell in row]
                if set(required) <= set(header):
                    return [_record(path, header, row) for row in rows if any(row)]
    raise SsmError(f"{path}: no line names the columns {' and '.join(required)}.")


def _record(path: Path, header: list[str], row: list[str]) -> dict[str, str]:
    if any(row[len(header) :]):
        raise SsmError(f"{path}: the row '{' '.join(row)}' has more cells than the header.")
    cells = [_ESCAPED_FORMULA.sub("", cell) for cell in row] + [""] * len(header)
    return dict(zip(header, cells, strict=False))


def write_table(path: Path, rows: Iterable[Mapping[str, object]], columns: Sequence[str]) -> None:
    """Write CSV or TSV. Text that a spreadsheet would run as a formula gets an apostrophe."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        delimiter = "\t" if path.suffix == ".tsv" else ","
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        writer.writerow(columns)
        for row in rows:
            cells = (row.get(column) for column in columns)
            writer.writerow(_FORMULA.sub("'", c) if isinstance(c, str) else c for c in cells)


def read_structures(path: Path) -> dict[int, Structure]:
    """Read a `dseg.tsv`: each label value with its structure.

    With a `freesurfer` column, the structures carry those numbers and FreeSurfer's colours.
    """
    structures: dict[int, Structure] = {}
    for row in read_table(path, ("index", "name")):
        if row["index"].startswith("#"):
            continue
        value = number = _whole(path, row, "index")
        colour = (
            row.get("color", "") if re.fullmatch(r"#[0-9a-fA-F]{6}", row.get("color", "")) else ""
        )
        if row.get("freesurfer", "") not in ("", "n/a"):
            number = _whole(path, row, "freesurfer")
            colour = colour or next((c for n, c in _FREESURFER_COLOURS.items() if number in n), "")
        if value == 0:
            continue
        if not row["name"] or number == 0:
            raise SsmError(f"{path}: label {value} has no name, or the number 0.")
        others = structures.values()
        if value in structures or any(number == s.number or row["name"] == s.name for s in others):
            raise SsmError(f"{path}: the name or number of '{row['name']}' is listed twice.")
        structures[value] = Structure(row["name"], number, colour)
    if not structures:
        raise SsmError(f"{path}: lists no structure.")
    return structures


def _whole(path: Path, row: dict[str, str], column: str) -> int:
    digits = re.fullmatch(r"([0-9]{1,9})([.,]0{1,2})?", row[column])
    if not digits:
        raise SsmError(
            f"{path}: {column} '{row[column]}' of '{row['name']}' is not a whole number."
        )
    return int(digits[1])


def write_structures(path: Path, structures: Iterable[Structure]) -> None:
    rows = ({"index": s.number, "name": s.name, "color": s.colour} for s in structures)
    write_table(path, rows, ("index", "name", "color"))
