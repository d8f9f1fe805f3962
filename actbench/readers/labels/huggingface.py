"""Hugging Face's `metadata.csv` and `metadata.jsonl`, whose `file_name` starts beside the file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from actbench.readers import csv_io
from actbench.readers.labels.table import Table, sheet_table

_FILE_NAMES = ("metadata.csv", "metadata.jsonl")
_VIDEO_KEY = "file_name"
_START_BYTES = 65536


def is_metadata(path: Path) -> bool:
    """Return whether a file has the name and the key by which Hugging Face finds labels."""
    if path.name not in _FILE_NAMES or not path.is_file():
        return False
    with path.open("rb") as file:
        return _VIDEO_KEY.encode() in file.readline(_START_BYTES)


def read_metadata(sheet: csv_io.Sheet, path: Path, folders: Sequence[Path]) -> Table | None:
    """Return the videos of a metadata file that lies among them, and None for any other file."""
    is_inside = any(path.is_relative_to(folder) for folder in folders)
    if path.name not in _FILE_NAMES or _VIDEO_KEY not in sheet.header or not is_inside:
        return None
    column = sheet.header.index(_VIDEO_KEY)
    return replace(sheet_table(sheet, sheet.column(column), used=[column]), base=path.parent)
