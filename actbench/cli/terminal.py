"""Printing. Results go to standard output, progress to standard error, and text stays text."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import (
    BarColumn,
    DownloadColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)
from rich.table import Table

from actbench.progress import Advance, Reporter, Unit, duration_text

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

_LOG_INTERVAL_S = 30


def plain(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}%"


def say(text: str, console: Console = out) -> None:
    console.print(plain(text), soft_wrap=True)


def print_table(
    title: str, headers: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1
) -> None:
    """The columns after the first `text_columns` hold numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        justify_right = index >= text_columns
        table.add_column(
            plain(header), justify="right" if justify_right else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(plain, row))
    say(title)
    out.print(table)
    out.print()


class TerminalReporter(Reporter):
    def note(self, message: str) -> None:
        say(message, err)

    @contextmanager
    def bar(self, title: str, total: int, done: int = 0, unit: Unit = "steps") -> Iterator[Advance]:
        progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            DownloadColumn() if unit == "bytes" else MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.fields[state]}", markup=False),
            console=err,
            refresh_per_second=2,
            speed_estimate_period=300,
        )
        task = progress.add_task(plain(title), total=total, completed=done, state="")
        logged = time.monotonic()

        def advance(state: str = "", steps: int = 1) -> None:
            nonlocal logged
            progress.update(task, advance=steps, state=plain(state))
            # A log file gets the bar only at the end, so it gets a line now and then.
            if not err.is_terminal and time.monotonic() - logged > _LOG_INTERVAL_S:
                logged, now = time.monotonic(), progress.tasks[0]
                left = duration_text(now.time_remaining or 0)
                self.note(f"{title}: {now.completed:,.0f}/{total:,}, {left} left. {state}".strip())

        with progress:
            yield advance
