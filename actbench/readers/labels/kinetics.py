"""Kinetics' CSV: label, youtube_id, time_start, time_end, split, and sometimes is_cc.

Its clips are cut already, and are named as `ID_000010_000020.mp4` is.
"""

from dataclasses import replace

from actbench.readers import csv_io
from actbench.readers.labels.matching import VideoIndex
from actbench.readers.labels.table import Table, sheet_table
from actbench.readers.number_cells import whole_number
from actbench.readers.roles import folded

_HEADINGS = ("youtube_id", "time_start", "time_end")
_LICENCE = "is_cc"


def _clip_name(line: int, youtube_id: str, start: str, end: str) -> str:
    if not youtube_id:
        raise ValueError(f"line {line} has no youtube_id")
    for time in (start, end):
        if whole_number(time) is None:
            raise ValueError(f"line {line} has the time {time!r}, not a whole number of seconds")
    return f"{youtube_id}_{whole_number(start):06}_{whole_number(end):06}"


def read_kinetics(sheet: csv_io.Sheet, index: VideoIndex) -> Table | None:
    """Return the clips of a sheet that has Kinetics' headings, and None for any other.

    Files that are named by their id alone may be whole videos, so then the times stay columns.
    """
    columns = {folded(name): i for i, name in enumerate(sheet.header)}
    if not columns.keys() >= set(_HEADINGS) or "video" in columns:
        return None
    id_column, *times = (columns[heading] for heading in _HEADINGS)
    ids = sheet.column(id_column)
    names = [
        _clip_name(line, cells[id_column], cells[times[0]], cells[times[1]])
        for line, cells in sheet.rows
    ]
    licence = [columns[_LICENCE]] if _LICENCE in columns else []
    if any(map(index.like, ids)) and not any(map(index.like, names)):
        table = sheet_table(sheet, ids, used=licence)
    else:
        table = sheet_table(sheet, names, used=[*times, *licence])
        table = replace(table, notes=["Videos: cut already, and named as in Kinetics."])
    return replace(table, unused=[*(f"the column {_LICENCE!r}" for _ in licence), *table.unused])
