"""How long jobs speak to whoever is watching."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Literal, Protocol

from actbench._utils.text_table import plain

_LIVE_INTERVAL_S = 0.5
_LOG_INTERVAL_S = 30
_COUNTS = "{n_fmt}/{total_fmt} [{elapsed}<{remaining}{postfix}]"  # in tqdm's `bar_format`

Unit = Literal["steps", "bytes"]


class Advance(Protocol):
    """Moves a progress bar on."""

    def __call__(self, state: str = "", steps: int = 1) -> None:
        """Count finished steps, with a word on the job's state."""


class Reporter:
    """Receives a job's notes and progress, and drops them. Its subclasses print."""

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
    """Writes to standard error. A terminal or a notebook gets bars, and a log file plain lines."""

    def note(self, message: str) -> None:
        with above_bars():
            print(plain(message), file=sys.stderr)

    @contextmanager
    def bar(self, title: str, total: int, done: int = 0, unit: Unit = "steps") -> Iterator[Advance]:
        from tqdm import tqdm

        is_live = _is_interactive()
        bar = tqdm(
            desc=plain(title),
            total=total,
            initial=done,
            unit_scale=unit == "bytes",
            # For a log file the bar is drawn out of sight, and each drawing is printed as a line.
            file=sys.stderr if is_live else io.StringIO(),
            bar_format=("{l_bar}{bar}| " if is_live else "{desc}: ") + _COUNTS,
            dynamic_ncols=sys.stderr.isatty(),
            mininterval=_LIVE_INTERVAL_S if is_live else _LOG_INTERVAL_S,
            miniters=0,
            smoothing=0,  # steps end in bursts, so the time left comes from their mean
        )

        def advance(state: str = "", steps: int = 1) -> None:
            bar.set_postfix_str(plain(state), refresh=False)
            was_drawn = bar.update(steps)
            if was_drawn and not is_live:
                print(bar, file=sys.stderr)

        with bar:
            try:
                yield advance
            finally:
                if not is_live:
                    print(bar, file=sys.stderr)


def _is_interactive() -> bool:
    """Return whether standard error can draw a line again, as a terminal and a notebook can."""
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")


def above_bars() -> AbstractContextManager[object]:
    """Return a context in which what is printed does not run into a progress bar."""
    if "tqdm" not in sys.modules or not _is_interactive():
        return nullcontext()
    from tqdm import tqdm

    context: AbstractContextManager[object] = tqdm.external_write_mode()
    return context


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
