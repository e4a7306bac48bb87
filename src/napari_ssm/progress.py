"""One callback for progress. It cancels the work by raising `Cancelled`."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[str, int, int], None]
"""Called with what is being done, the steps finished and the steps in all."""


def silent(task: str, done: int, total: int) -> None:
    """Ignore progress."""


def counted(items: Sequence[T], task: str, progress: Progress) -> Iterator[T]:
    """Yield each item, reporting before it and after the last."""
    for done, item in enumerate(items):
        progress(task, done, len(items))
        yield item
    progress(task, len(items), len(items))
