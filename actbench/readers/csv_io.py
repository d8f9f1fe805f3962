"""Splits a user's CSV file or Markdown table into a header and rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from actbench.errors import InputError, abbreviate
from actbench.readers.roles import folded

MAX_BYTES = 500_000_000
MAX_LINES_TO_HEADER = 50

_SEPARATORS = "\t;|,"  # the comma comes last, as it may be a decimal mark
_OTHER_FORMATS = {
    "a NumPy .npy file": (rb"\x93NUMPY", ()),
    "a NumPy .npz file": (None, (".npz",)),
    "a pickle, which is never opened because it can run code": (
        rb"\x80[\x02-\x05]",
        (".pkl", ".pickle", ".pt", ".pth"),
    ),
    "a spreadsheet's own file": (None, (".xlsx", ".xls", ".ods", ".numbers")),
    "a ZIP archive, as .xlsx, .npz and .pt files are": (rb"PK\x03\x04", ()),
    "a Parquet file": (rb"PAR1", ()),
    "JSON": (None, (".json", ".jsonl")),
}
_FENCE = re.compile(r"^[ \t]*(```|~~~).*$", re.MULTILINE)
_MARKDOWN_RULE = re.compile(r"^(?=.*\|)(?=.*-)[ \t|:-]+$", re.MULTILINE)
_EMPHASIS = re.compile(r"(\*\*|__|\*|`)(.+)\1")
_NO_BREAK_SPACE = re.compile("[\u00a0\u2007\u2009\u202f]")
_ZERO_WIDTH_SPACE = re.compile("[\u200b\u2060\ufeff]")
_UNIT = re.compile(r"\(.*\)|\[.*\]|%|-+|units?:?|m?s|secs?|seconds|min|px|fps|", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    """A header, the rows under it, which are all as wide, and the lines that are neither."""

    header: list[str]
    rows: list[Row]
    spare: list[Row]

    def column(self, index: int) -> list[str]:
        """Return a column's cells."""
        return [row.cells[index] for row in self.rows]

    def name(self, index: int) -> str:
        """Return what messages and `--map` call a column: its heading, or such as `column3`."""
        return " ".join(self.header[index].split()) or f"column{index + 1}"

    @cached_property
    def filled(self) -> list[int]:
        """The columns that hold anything."""
        return [i for i in range(len(self.header)) if any(row.cells[i] for row in self.rows)]


def lines_text(rows: Sequence[Row]) -> str:
    """Return the lines' numbers and first words, for a message."""
    return abbreviate(f"line {row.line} ({' '.join(filter(None, row.cells))[:40]})" for row in rows)


def _check_format(path: Path, allow_json: bool) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it passes the limit of {MAX_BYTES:,} bytes")
    start = b""
    if path.is_file():  # a pipe can be read only once
        with path.open("rb") as file:
            start = file.read(8)
    for kind, (magic, suffixes) in _OTHER_FORMATS.items():
        if allow_json and kind == "JSON":
            continue
        if path.suffix.lower() in suffixes or (magic and re.match(magic, start)):
            raise ValueError(f"it is {kind}. Save its contents as CSV")


@contextmanager
def wrap_errors(path: Path, what: str) -> Iterator[None]:
    """Turn any ValueError into an InputError that names the file."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except InputError:
        raise
    except (ValueError, csv.Error) as error:
        raise InputError(f"Cannot use the {what} in {path}: {error}.") from error


@contextmanager
def reading(path: Path, what: str, *, allow_json: bool = False) -> Iterator[str]:
    """Yield a file's text, and blame the file for any ValueError."""
    with wrap_errors(path, what):
        _check_format(path, allow_json)
        yield path.read_text(encoding="utf-8-sig")


def _csv_rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        stripped = [cell.strip() for cell in cells]
        if any(stripped):
            yield Row(reader.line_num, stripped)


def _markdown_cell(cell: str) -> str:
    cell = cell.strip()
    emphasis = _EMPHASIS.fullmatch(cell)
    return re.sub(r"\\([|_*])", r"\1", emphasis[2] if emphasis else cell)


def _markdown_rows(text: str) -> Iterator[Row]:
    for line, content in enumerate(text.split("\n"), 1):
        inner = content.strip().removeprefix("|").removesuffix("|")
        cells = [_markdown_cell(cell) for cell in re.split(r"(?<!\\)\|", inner)]
        if any(cells) and not _MARKDOWN_RULE.match(content):
            yield Row(line, cells)


def _regular_rows(text: str, separator: str) -> int:
    """Return how many of the first rows the separator cuts into equally many cells."""
    try:
        start = list(islice(_csv_rows(text, separator), 2 * MAX_LINES_TO_HEADER))
    except csv.Error:
        return 0
    widths = Counter(len(row.cells) for row in start if len(row.cells) > 1)
    return max(widths.values(), default=0)


def plain_text(text: str) -> str:
    """Return the text without invisible characters and Markdown's fences. No line moves."""
    text = _NO_BREAK_SPACE.sub(" ", _ZERO_WIDTH_SPACE.sub("", text))
    return _FENCE.sub("", text)


def split_rows(text: str) -> tuple[Iterator[Row], list[Row]]:
    """Return the rows that are not empty, and any prose around a Markdown table."""
    text = plain_text(text)
    start = text[:1_000_000]
    if _MARKDOWN_RULE.search(start):
        rows = list(_markdown_rows(text))
        prose = [row for row in rows if len(row.cells) == 1]
        return (row for row in rows if len(row.cells) > 1), prose
    separator = max(_SEPARATORS, key=lambda each: _regular_rows(start, each))
    return _csv_rows(text, separator), []


def is_units(cells: Sequence[str]) -> bool:
    """Return whether cells hold nothing but units, such as `%` or `(s)`."""
    return all(_UNIT.fullmatch(cell) for cell in cells)


def under_header(header: Row, rows: Sequence[Row], spare: Sequence[Row]) -> Sheet:
    """Return a sheet whose rows are as wide as the header, without any repeats of it."""
    width = len(header.cells)
    names = [cell.lower() for cell in header.cells]
    kept = []
    for line, cells in rows:
        if any(cells[width:]):
            raise ValueError(
                f"line {line} has more cells than the header. Quote names that hold the separator"
            )
        cells = cells[:width] + [""] * (width - len(cells))
        if not all(cell.lower() == name for cell, name in zip(cells, names, strict=True)):
            kept.append(Row(line, cells))
    return Sheet(header.cells, kept, sorted(spare))


def read_sheet(text: str, is_heading: Callable[[str], bool]) -> Sheet:
    """Return the sheet under the first full row that has a known heading, or else the first.

    Titles above the header, and a row of units under it, are set aside.
    """
    lines, prose = split_rows(text)
    rows = list(lines)
    counts = [sum(map(bool, row.cells)) for row in rows[:MAX_LINES_TO_HEADER]]
    usual = max(counts, key=lambda count: (counts.count(count), count), default=0)
    # pandas leaves its index without a heading.
    full = [i for i, count in enumerate(counts) if count >= max(2, usual - (not rows[i].cells[0]))]
    if not full:
        raise ValueError("no header row names two or more columns")
    known = (i for i in full if any(map(is_heading, rows[i].cells)))
    top = next(known, full[0])
    first = top + 1
    if first < len(rows) and is_units(rows[first].cells):
        first += 1
    sheet = under_header(rows[top], rows[first:], [*prose, *rows[:top], *rows[top + 1 : first]])
    if not sheet.rows:
        raise ValueError("it lists no videos")
    return sheet


def check_headings(sheet: Sheet, columns: Sequence[int]) -> None:
    """Raise if two of the columns have one name."""
    counts = Counter(folded(sheet.name(index)) for index in columns)
    for name, count in counts.items():
        if count > 1:
            raise ValueError(f"two columns are named {name!r}. Rename one")
