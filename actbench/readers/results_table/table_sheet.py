"""Finds the header and the numbers of a table of results, as papers and spreadsheets write it."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice

from actbench.readers import csv_io
from actbench.readers.csv_io import Row, Sheet
from actbench.readers.number_cells import is_number
from actbench.readers.roles import Roles, map_option

MAX_ROWS = 100_000
_MARKUP = re.compile(r"\\(textbf|mathbf|underline|emph|bf)|</?\w+>|[*$^{}_†‡]|\\(?=%)")
_SPREAD = re.compile(r"(±|\+/?-|\\pm)\s*[\d.,]+\s*%?|\([^()]*\d[^()]*\)|\[[^\[\]]*\d[^\[\]]*\]")
_NO_HEADER = "no header row names each method's column, above rows of numbers"


def bare(cell: str) -> str:
    """Return the number alone from a cell such as `**93.1** ± 0.2`, and any other cell as it is."""
    if len(cell) > 100 or is_number(cell):
        return cell
    number = _SPREAD.sub("", _MARKUP.sub("", cell)).strip()
    return number if is_number(number) and not re.search(r"\d_\d", cell) else cell


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _has_number(row: Row) -> bool:
    return any(is_number(bare(cell)) for cell in row.cells[1:])


def _could_head(row: Row, width: int, roles: Roles) -> bool:
    """Return whether a row could name `width` columns. Unlike a title, it spans them."""
    names = list(filter(None, row.cells[1:]))
    if not names or _filled(row) < max(2, width - (not row.cells[0])):
        return False
    return not all(is_number(bare(name)) for name in names) or any(map(roles.peek, names))


def _heading_rows(rows: list[Row], roles: Roles) -> list[Row]:
    """Return the rows that span the columns, above the first row of numbers."""
    start = rows[: csv_io.MAX_LINES_TO_HEADER]
    widths = Counter(_filled(row) for row in start if _has_number(row))
    width = max(widths, key=lambda each: (widths[each], -each), default=0)
    heads: list[Row] = []
    for row in start:
        is_data = _has_number(row) and (bool(heads) or _filled(row) >= width)
        if _could_head(row, width, roles) and not (heads and is_data):
            heads.append(row)
        elif is_data and heads:
            return heads
        elif is_data:
            number = next(cell for cell in row.cells[1:] if is_number(bare(cell)))
            option = map_option(number, "method")
            raise ValueError(f"{_NO_HEADER}. If line {row.line} names them, give {option}")
    raise ValueError(_NO_HEADER)


def _header(heads: list[Row], below: list[Row]) -> Row:
    """Return the heading row that names the methods, unlike one of units or of `top-1` alone."""
    naming = [row for row in heads if len(set(filter(None, row.cells[1:]))) > 1]
    naming = [row for row in naming if not csv_io.is_units(row.cells[1:])]
    header = naming[-1] if naming else heads[0]
    if len(heads) > 1 and below and _filled(below[0]) == 1 and below[0].cells[0]:
        # Under several heading rows, pandas gives the index's name a row of its own.
        return Row(header.line, [below[0].cells[0], *header.cells[1:]])
    return header


def _check_units(sheet: Sheet, units: Row, roles: Roles) -> None:
    by_unit: dict[str, str] = {}
    for column, unit in enumerate(units.cells[: len(sheet.header)]):
        name = sheet.name(column)
        if unit and is_number(sheet.rows[0].cells[column]) and column and not roles.peek(name):
            by_unit.setdefault(unit, name)
    if len(by_unit) > 1:
        (first_unit, first), (other_unit, other), *_ = by_unit.items()
        raise ValueError(
            f"line {units.line} gives {first} in {first_unit} and {other} in {other_unit}. Give"
            f" {map_option(other, 'ignore')}, or {map_option(other, 'method')} if they compare"
        )


def read_table_sheet(text: str, roles: Roles) -> tuple[Sheet, bool]:
    """Return the sheet with bare numbers in its cells, and whether any had a spread beside it."""
    lines, prose = csv_io.split_rows(text)
    rows = list(islice(lines, MAX_ROWS + csv_io.MAX_LINES_TO_HEADER + 1))
    heads = _heading_rows(rows, roles)
    last_head = rows.index(heads[-1])
    first = next(i for i in range(last_head + 1, len(rows)) if _has_number(rows[i]))
    if len(rows) - first > MAX_ROWS:
        raise ValueError(f"it passes the limit of {MAX_ROWS:,} rows")
    header = _header(heads, rows[last_head + 1 : first])
    above = [row for row in rows[:first] if row.line != header.line]
    sheet = csv_io.under_header(header, rows[first:], [*prose, *above])
    if not sheet.rows:
        raise ValueError(_NO_HEADER)
    cleaned = [Row(line, list(map(bare, cells))) for line, cells in sheet.rows]
    has_spread = any(
        cell != number and _SPREAD.search(cell)
        for row, numbers in zip(sheet.rows, cleaned, strict=True)
        for cell, number in zip(row.cells, numbers.cells, strict=True)
    )
    sheet = replace(sheet, rows=cleaned)
    for row in above:
        if row.line > header.line and csv_io.is_units(row.cells[1:]):
            _check_units(sheet, row, roles)
    return sheet, has_spread
