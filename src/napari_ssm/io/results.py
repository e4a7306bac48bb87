"""An output folder's lists of cases, structures and volumes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import SsmError
from ..geometry.volume import Structure
from .cohort import case_names
from .files import file_safe
from .tables import read_structures, read_table, write_structures, write_table


class Results:
    """A folder that `fit` or `correspond` writes. A later run adds to it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def labels_path(self, case: str) -> Path:
        return self.folder / f"{case}_dseg.nii.gz"

    def fit_path(self, case: str) -> Path:
        return self.folder / f"{case}.ssmfit"

    def mesh_path(self, case: str, structure: str) -> Path:
        return self.folder / f"{case}_{file_safe(structure)}.ply"

    def rows(self, table: str) -> list[dict[str, str]]:
        path = self.folder / table
        return read_table(path, ("case",)) if path.exists() else []

    def cases(self) -> list[str]:
        if not (self.folder / "cases.tsv").exists():
            raise SsmError(
                f"{self.folder}: has no cases.tsv, so `fit` or `correspond` did not write it."
            )
        return [row["case"] for row in self.rows("cases.tsv")]

    def structures(self) -> list[Structure]:
        return list(read_structures(self.folder / "dseg.tsv").values())

    def first_to_look_at(self) -> Path:
        """The fit with the lowest predicted Dice, or else the model of the corresponded shapes."""
        rows = [row for row in self.rows("volumes.csv") if row.get("quality")]
        rows.sort(key=lambda row: (row["status"] not in ("review", "failed"), row["quality"]))
        for path in (*(self.fit_path(row["case"]) for row in rows), self.folder / "shapes.ssm"):
            if path.exists():
                return path
        raise SsmError(f"{self.folder}: holds no fit and no shapes.")

    def begin(self, structures: Sequence[Structure], sources: Sequence[Path]) -> list[str]:
        """List the structures and the sources, and return each source's case name.

        A source keeps the name that it had, and never takes that of another that still exists.
        """
        if (self.folder / "labels").is_dir() and (self.folder / "dseg.tsv").exists():
            raise SsmError(
                f"{self.folder}: is a cohort, whose dseg.tsv would be lost; choose another."
            )
        if (self.folder / "dseg.tsv").exists():
            old = [(s.name, s.number) for s in self.structures()]
            if old != [(s.name, s.number) for s in structures]:
                raise SsmError(
                    f"{self.folder}: holds results for other structures; choose another."
                )
        listed = {row["case"]: Path(row["source"]) for row in self.rows("cases.tsv")}
        known = {source: case for case, source in listed.items() if source.exists()}
        sources = [source.absolute() for source in sources]
        others = [source for source in known if source not in sources]
        fresh = case_names([*sources, *others])
        names = [known.get(source, name) for source, name in zip(sources, fresh, strict=False)]
        for name, source in zip(names, sources, strict=True):
            if listed.get(name) in known and listed[name] != source:
                raise SsmError(
                    f"{source}: {self.folder} already has a '{name}', from {listed[name]}."
                )
            listed[name] = source
        rows = ({"case": case, "source": str(source)} for case, source in listed.items())
        write_table(self.folder / "cases.tsv", rows, ("case", "source"))
        write_structures(self.folder / "dseg.tsv", structures)
        return names

    def update(
        self, table: str, rows: Sequence[Mapping[str, object]], columns: Sequence[str]
    ) -> None:
        """Replace the rows of these cases in a table, and keep the others."""
        cases = {row["case"] for row in rows}
        kept: list[Mapping[str, object]] = [r for r in self.rows(table) if r["case"] not in cases]
        merged = sorted([*kept, *rows], key=lambda row: str(row["case"]))
        write_table(self.folder / table, merged, ("case", *columns))
