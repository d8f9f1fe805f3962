"""Printing. Results go to standard output, progress to standard error, and text stays text."""

import re
import sys
import textwrap
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.cells import cell_len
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

from actbench._utils.progress import Advance, Reporter, Unit, duration_text
from actbench._utils.text_table import Bold, plain


def plain_console(**options: Any) -> Console:
    """Return a console that takes no text for markup."""
    return Console(markup=False, emoji=False, highlight=False, force_jupyter=False, **options)


out = plain_console()
err = plain_console(stderr=True)

_LOG_INTERVAL_S = 30
_COLUMN_GAP = 2
_MIN_TEXT_WIDTH = 8
_BREAKS = re.compile(r"(?<= )|(?=\+)")  # after a space, or before a fusion's next part
_LESSER_BREAKS = re.compile(r"(?<=,)|(?=\[)")  # between a method's settings


def say(text: str, console: Console = out, wrap: bool = False) -> None:
    """Print text as it is. Wrap only prose, so that a path or a command can be copied."""
    text = plain(text)
    if wrap:
        text = textwrap.fill(text, console.width, break_on_hyphens=False)
    console.print(text, soft_wrap=True)


def print_data(text: str) -> None:
    """Print a file's text, such as CSV: exactly for a file or a pipe, and as `plain` otherwise."""
    sys.stdout.write(plain(text) if sys.stdout.isatty() else text)


def _wrapped(cell: str, width: int) -> str:
    """Return a cell broken into lines. A row's name breaks between its parts and its settings."""
    if "\n" in cell:
        return "\n".join(_wrapped(line, width) for line in cell.split("\n"))
    parts = []
    for word in _BREAKS.split(cell):
        parts += [word] if cell_len(word) <= width else _LESSER_BREAKS.split(word)
    lines = [""]
    for part in parts:
        if lines[-1] and cell_len(lines[-1] + part.rstrip()) > width:
            lines.append("")
        lines[-1] += part
    return "\n".join(line.rstrip() for line in lines)


def _widths(lines: Sequence[Sequence[str]], text_columns: int, total: int) -> list[int]:
    """Return the columns' widths, after narrowing the widest text until the table fits."""
    widths = [
        max(cell_len(line) for cell in column for line in cell.split("\n"))
        for column in zip(*lines, strict=True)
    ]
    for _ in range(sum(widths) + _COLUMN_GAP * (len(widths) - 1) - total):
        widest = max(range(text_columns), key=widths.__getitem__)
        if widths[widest] > _MIN_TEXT_WIDTH:
            widths[widest] -= 1
    return widths


def print_table(
    title: str,
    headers: Sequence[str],
    rows: Iterable[Sequence[str]],
    text_columns: int = 1,
    notes: Sequence[str] = (),
    console: Console = out,
) -> None:
    """Print a table that fits the terminal. The columns after `text_columns` hold numbers."""
    lines = [
        [plain(f"[{cell}]" if isinstance(cell, Bold) else cell) for cell in line]
        for line in (headers, *rows)
    ]
    widths = _widths(lines, text_columns, console.width)
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, _COLUMN_GAP - 1)
    )
    for index, (header, width) in enumerate(zip(lines[0], widths, strict=True)):
        justify_right = index >= text_columns
        table.add_column(
            header, justify="right" if justify_right else "left", overflow="fold", max_width=width
        )
    for line in lines[1:]:
        table.add_row(*map(_wrapped, line, widths))
    say(title, console, wrap=True)
    console.print(table)
    for note in notes:
        say(note, console, wrap=True)
    console.print()


class TerminalReporter(Reporter):
    """Prints results to standard output, and notes and progress bars to standard error."""

    def note(self, message: str) -> None:
        say(message, err)

    def result(self, line: str) -> None:
        say(line)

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
                logged = time.monotonic()
                now = progress.tasks[0]
                left = f", {duration_text(now.time_remaining)} left" if now.time_remaining else ""
                self.note(f"{title}: {now.completed:,.0f}/{total:,}{left}. {state}".strip())

        with progress:
            yield advance


class ProgressOnlyReporter(TerminalReporter):
    """Keeps standard output for a command's final table."""

    def result(self, line: str) -> None:
        self.note(line)
