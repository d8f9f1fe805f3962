"""How long jobs speak to whoever is watching."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Literal, Protocol

Unit = Literal["steps", "bytes"]


class Advance(Protocol):
    def __call__(self, state: str = "", steps: int = 1) -> None:
        """Count finished steps, with a word on the job's state."""


class Reporter:
    """Says nothing. The command line has a subclass that prints."""

    def note(self, message: str) -> None:
        """Tell the user one thing."""

    @contextmanager
    def bar(self, title: str, total: int, done: int = 0, unit: Unit = "steps") -> Iterator[Advance]:
        yield lambda state="", steps=1: None


def duration_text(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def ranges_text(numbers: Sequence[int]) -> str:
    """Such as 1-3,5, of rising numbers."""
    spans = ([n for _, n in span] for _, span in groupby(enumerate(numbers), lambda p: p[1] - p[0]))
    return ",".join(f"{s[0]}-{s[-1]}" if len(s) > 1 else str(s[0]) for s in spans)
