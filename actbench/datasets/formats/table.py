"""What every reader makes of a labels file."""

from dataclasses import dataclass, field
from pathlib import Path

from actbench._utils import csv_io
from actbench.datasets.listing import Column


@dataclass(frozen=True)
class Table:
    """A row for each video that one file lists."""

    lines: list[int]
    videos: list[str]  # as the file writes them
    columns: list[Column]
    unused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on how the format was read
    base: Path | None = None  # the folder that its paths start in, if the format says


def sheet_table(sheet: csv_io.Sheet, videos: list[str], used: list[int]) -> Table:
    """Return a sheet as a table, without the columns that its reader has used up."""
    headed = (i for i, name in enumerate(sheet.header) if name or any(sheet.column(i)))
    return Table(
        lines=[row.line for row in sheet.rows],
        videos=videos,
        columns=[Column(sheet.name(i), sheet.column(i)) for i in headed if i not in used],
        unused=[csv_io.lines_text(sheet.spare)] if sheet.spare else [],
    )
