"""How long jobs speak to whoever is watching."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, Protocol

from actbench._utils.text_table import plain

Unit = Literal["steps", "bytes"]


class Advance(Protocol):
    """Moves a progress bar on."""

    def __call__(self, state: str = "", steps: int = 1) -> None:
        """Count finished steps, with a word on the job's state."""


class Reporter:
    """Receives a job's notes and progress, and drops them. The command line's subclass prints."""

    def note(self, message: str) -> None:
        """Tell the user one thing."""

    def result(self, line: str) -> None:
        """Give the user a result, which by default is a note like any other."""
        self.note(line)

    @contextmanager
    def bar(self, title: str, total: int, done: int = 0, unit: Unit = "steps") -> Iterator[Advance]:
        """Show a progress bar during the block, and yield the function that moves it on."""
        yield lambda state="", steps=1: None


class TqdmReporter(Reporter):
    """Writes to standard error in plain text, which a notebook shows as it comes."""

    def note(self, message: str) -> None:
        from tqdm import tqdm

        tqdm.write(plain(message), file=sys.stderr)

    @contextmanager
    def bar(self, title: str, total: int, done: int = 0, unit: Unit = "steps") -> Iterator[Advance]:
        from tqdm import tqdm

        in_bytes = unit == "bytes"
        bar = tqdm(desc=plain(title), total=total, initial=done, unit_scale=in_bytes, mininterval=1)

        def advance(state: str = "", steps: int = 1) -> None:
            bar.set_postfix_str(plain(state), refresh=False)
            bar.update(steps)

        with bar:
            yield advance


def duration_text(seconds: float) -> str:
    """Return a rough duration, such as `40 s`, `12 min` or `2.5 h`."""
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    if seconds < 72 * 3600:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 86400:,.0f} days"


def pluralise(count: int, noun: str) -> str:
    """Return a count with its noun, such as `1 video` or `1,200 videos`."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def ranges_text(numbers: Sequence[int]) -> str:
    """Return rising numbers with their runs shortened, such as `1-3,5`."""
    spans: list[list[int]] = []
    for number in numbers:
        if spans and number == spans[-1][-1] + 1:
            spans[-1].append(number)
        else:
            spans.append([number])
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)
