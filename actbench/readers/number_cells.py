"""Reads numbers from cells, as spreadsheets and papers write them."""

import math
import re
from collections.abc import Callable, Sequence

from actbench.readers.csv_io import Row

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?\s*%?", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})(\.0+)?")  # pandas writes 3 as 3.0 beside a gap
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_MINUS = "\N{MINUS SIGN}"


def is_number(cell: str) -> bool:
    """Return whether a cell is a number, which may have a decimal comma or a percent sign."""
    return bool(_NUMBER.fullmatch(cell.replace(_MINUS, "-")))


def whole_number(cell: str) -> int | None:
    """Return the whole number that a cell holds, if it holds one."""
    match = _WHOLE_NUMBER.fullmatch(cell)
    return int(match[1]) if match else None


def to_float(cell: str) -> float:
    """Return a cell's number, or NaN if it has none."""
    if not is_number(cell):
        return math.nan
    return float(cell.replace(_MINUS, "-").replace(",", ".").rstrip("%"))


def _checked(line: int, column: str, cell: str) -> float:
    if not cell:
        raise ValueError(f"line {line} has no number for {column}. Fill it in, or remove the row")
    value = to_float(cell)
    if not math.isfinite(value):
        raise ValueError(f"line {line} has {cell[:80]!r} for {column}, which is not a number")
    return value


def _check_marks(rows: Sequence[Row]) -> None:
    def first(has: Callable[[str], bool]) -> str:
        found = (f"line {line} has {cell!r}" for line, cells in rows for cell in cells if has(cell))
        return next(found, "")

    comma = first(lambda cell: "," in cell)
    if comma:
        point = first(lambda cell: "." in cell)
        if point:
            raise ValueError(f"{comma} and {point}. Use one decimal mark, and none for thousands")
        decimal_comma = first(lambda cell: "," in cell and not _MAYBE_THOUSANDS.fullmatch(cell))
        if not decimal_comma and first(lambda cell: "," not in cell):
            raise ValueError(f"{comma}, whose comma may mark thousands. Use a decimal point")
    percent = first(lambda cell: "%" in cell)
    if percent:
        plain = first(lambda cell: "%" not in cell)
        if plain:
            raise ValueError(f"{percent} and {plain}. Give all numbers a % sign, or none")


def numbers(rows: Sequence[Row], columns: Sequence[str]) -> list[list[float]]:
    """Return every cell's number. All must agree on the decimal mark and the percent sign."""
    values = [
        [_checked(line, column, cell) for column, cell in zip(columns, cells, strict=True)]
        for line, cells in rows
    ]
    _check_marks(rows)
    return values
