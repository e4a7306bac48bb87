"""Progress, and what needs attention, on the terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..progress import Progress


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal; elsewhere, a line now and then."""
    from tqdm import tqdm

    with tqdm(leave=False, disable=None) as bar:
        last: list[object] = []

        def show(task: str, done: int, total: int) -> None:
            if not bar.disable:
                if task != bar.desc:
                    bar.set_description_str(task, refresh=False)
                    bar.reset(total)
                bar.update(done - bar.n)
            elif total >= 200 and last != [task, 10 * done // total]:
                last[:] = task, 10 * done // total
                print(f"{task}: {done} of {total}", file=sys.stderr)

        yield show


def report(rows: list[dict[str, Any]], out: Path) -> int:
    """Print what needs attention. Returns 1 if a whole scan failed."""
    failed = [row for row in rows if "structure" not in row]
    for row in rows:
        if row["status"] in ("review", "failed"):
            what = " ".join(filter(None, (row["case"], row.get("structure"))))
            print(f"{what}: {row['status']}: {row['note']}", file=sys.stderr)
    for case in sorted({row["case"] for row in rows if row["status"] == "edited"}):
        print(f"{case}: kept its edits; --overwrite-edits fits it afresh.")
    cases = len({row["case"] for row in rows})
    print(f"{cases - len(failed)} of {cases} fitted. The volumes are in {out / 'volumes.csv'}.")
    return int(bool(failed))


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
