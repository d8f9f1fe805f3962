"""A table with a header, in which one column names the videos."""

from actbench.errors import abbreviate
from actbench.readers import csv_io
from actbench.readers.files import is_video
from actbench.readers.labels.columns import role_named
from actbench.readers.labels.listing import COLUMN_ROLES
from actbench.readers.labels.matching import VideoIndex
from actbench.readers.labels.table import Table, sheet_table
from actbench.readers.roles import IGNORE, Roles, folded, map_option

_SAMPLE_ROWS = 200


def is_heading(cell: str, roles: Roles) -> bool:
    """Return whether a cell shows its row to be the header."""
    role = roles.peek(cell)
    is_mapped = role in COLUMN_ROLES and role != IGNORE
    return is_mapped or folded(cell) == "video" or role_named(cell) == "label"


def _naming_files(sheet: csv_io.Sheet, columns: list[int], index: VideoIndex) -> list[int]:
    """Return the columns in which many cells are a video's name without its suffix."""
    sample = sheet.rows[:: len(sheet.rows) // _SAMPLE_ROWS + 1]
    counts = {
        i: sum(bool(index.like(cell)) for cell in {row.cells[i] for row in sample})
        for i in columns
        if sheet.header[i] and role_named(sheet.name(i)) is None
    }
    return [i for i, count in counts.items() if 2 * count > max(counts.values())]


def _video_column(sheet: csv_io.Sheet, index: VideoIndex, roles: Roles) -> int:
    """Return the mapped column, or the one named video, or the only one that holds videos."""
    columns = [i for i in sheet.filled if roles.peek(sheet.name(i)) in (None, "video")]
    mapped = [i for i in columns if roles.of(sheet.name(i))]
    named = [i for i in columns if folded(sheet.name(i)) == "video"]
    holding = [i for i in columns if 2 * sum(map(is_video, sheet.column(i))) > len(sheet.rows)]
    found = mapped or named or holding or _naming_files(sheet, columns, index)
    if len(found) != 1:
        options = abbreviate((map_option(sheet.name(i), "video") for i in found or columns), 6)
        raise ValueError(f"it is not clear which column holds the videos. Give one of {options}")
    if is_video(sheet.header[found[0]]):
        raise ValueError("no header row names its columns. Add one, such as video,label")
    return found[0]


def read_spreadsheet(sheet: csv_io.Sheet, index: VideoIndex, roles: Roles) -> Table:
    """Return the sheet's videos, and all of its other columns."""
    column = _video_column(sheet, index, roles)
    return sheet_table(sheet, sheet.column(column), used=[column])
