"""What every reader makes of a labels file."""

from dataclasses import dataclass, field
from pathlib import Path

from actbench._utils.text_table import from_spreadsheet_text
from actbench.readers import csv_io
from actbench.readers.labels.listing import Column


@dataclass(frozen=True)
class Table:
    """A row for each video that one file lists."""

    lines: list[int]
    videos: list[str]  # as the file writes them
    columns: list[Column]
    unused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on how the format was read
    base: Path | None = None  # the folder that its paths start in, if the format says


def _name_with_unit(sheet: csv_io.Sheet, column: int) -> str:
    """Return a column's name, and its unit if a row of units says that it is not seconds."""
    above = [row.cells for row in sheet.spare if row.line < sheet.rows[0].line]
    if above and csv_io.is_units(above[-1]) and column < len(above[-1]):
        unit = above[-1][column].strip("()[]").lower()
        if unit in ("ms", "msec", "milliseconds", "min", "minutes", "frame", "frames"):
            return f"{sheet.name(column)} ({unit})"
    return sheet.name(column)


def sheet_table(sheet: csv_io.Sheet, videos: list[str], used: list[int]) -> Table:
    """Return a sheet as a table, without the columns that its reader has used up."""
    headed = (i for i, name in enumerate(sheet.header) if name or any(sheet.column(i)))
    return Table(
        lines=[row.line for row in sheet.rows],
        videos=list(map(from_spreadsheet_text, videos)),
        columns=[
            Column(_name_with_unit(sheet, i), list(map(from_spreadsheet_text, sheet.column(i))))
            for i in headed
            if i not in used
        ],
        unused=[csv_io.lines_text(sheet.spare)] if sheet.spare else [],
    )
