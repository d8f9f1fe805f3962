"""A user's CSV, as a spreadsheet saves it. `reading` puts its name to any ValueError."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from actbench.errors import InputError

MAX_BYTES = 500_000_000
MAX_LINES_TO_HEADER = 50
SEPARATORS = ",;\t|"

Lines = Iterator[tuple[int, list[str]]]

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?\s*%?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_MINUS = "\N{MINUS SIGN}"


@contextmanager
def reading(path: Path, what: str) -> Iterator[str]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it passes the limit of {MAX_BYTES:,} bytes")
        yield path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except (ValueError, csv.Error) as error:
        raise InputError(f"Cannot use the {what} in {path}: {error}.") from error


def split_lines(text: str, separator: str) -> Lines:
    """The line number and cells of each row that is not empty."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def under_header(header: list[str], lines: Lines) -> Lines:
    """Rows as wide as the header, without any repeats of it."""
    lower = [cell.lower() for cell in header]
    for line, cells in lines:
        if any(cells[len(header) :]):
            raise ValueError(
                f"line {line} has more cells than the header. Quote names that hold the separator"
            )
        cells = cells[: len(header)] + [""] * (len(header) - len(cells))
        if not all(cell.lower() == name for cell, name in zip(cells, lower, strict=True)):
            yield line, cells


def find_header(
    text: str, fits: Callable[[list[str]], bool], wanted: str
) -> tuple[list[str], Lines]:
    """The first row whose lower-case cells fit, and those under it. That settles the separator."""
    for separator in SEPARATORS:
        lines = split_lines(text, separator)
        for _, cells in islice(lines, MAX_LINES_TO_HEADER):
            if fits([cell.lower() for cell in cells]):
                return cells, under_header(cells, lines)
    raise ValueError(f"no header row names {wanted}")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.replace(_MINUS, "-")))


def numbers(rows: Sequence[tuple[int, list[str]]], columns: Sequence[str]) -> list[list[float]]:
    """All the cells, which may have a decimal comma or a percent sign if all agree on it."""

    def first(has: Callable[[str], object]) -> str:
        found = ((n, c) for n, cells in rows for c in cells if has(c))
        return next((f"line {line} has {cell!r}" for line, cell in found), "")

    def number(line: int, column: str, cell: str) -> float:
        if not cell:
            raise ValueError(
                f"line {line} has no number for {column}. Fill it in, or remove the row"
            )
        if is_number(cell):
            value = float(cell.replace(_MINUS, "-").replace(",", ".").rstrip("%"))
            if math.isfinite(value):
                return value
        raise ValueError(f"line {line} has {cell[:80]!r} for {column}, which is not a number")

    values = [[number(n, *each) for each in zip(columns, cells, strict=True)] for n, cells in rows]
    if comma := first(lambda cell: "," in cell):
        if point := first(lambda cell: "." in cell):
            raise ValueError(f"{comma} and {point}. Use one decimal mark, and none for thousands")
        if first(lambda cell: "," not in cell) and not first(
            lambda cell: "," in cell and not _MAYBE_THOUSANDS.fullmatch(cell)
        ):
            raise ValueError(f"{comma}, whose comma may mark thousands. Use a decimal point")
    if (percent := first(lambda cell: "%" in cell)) and (plain := first(lambda c: "%" not in c)):
        raise ValueError(f"{percent} and {plain}. Give all numbers a % sign, or none")
    return values
