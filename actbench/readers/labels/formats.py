"""Reads labels files of any format, and joins them with the videos that they list."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

from actbench.readers import csv_io
from actbench.readers.contents import VideoFile
from actbench.readers.labels.labels import read_table
from actbench.readers.labels.listing import Folders, Listing
from actbench.readers.labels.matching import VideoIndex, of_side
from actbench.readers.roles import Roles

EXPORT_RECORD = "actbench-export.json"
EXPORT_CLASSES = "classes.txt"


def read_foreign_list(path: Path, side: str, folders: Folders, roles: Roles) -> Listing:
    """Return the rows of a list whose paths may be those of another machine."""
    index = VideoIndex(folders)
    files = []
    with csv_io.reading(path, "list", allow_json=True) as text:
        table = read_table(path, text, index, roles)
        for written, line in zip(table.videos, table.lines, strict=True):
            if not written:
                raise ValueError(f"line {line} has no video. Give every row one")
            unfound = VideoFile(None, PurePosixPath(written.replace("\\", "/")).parts)
            file, *rivals = of_side(index.like(written), side, folders) or [unfound]
            if rivals:
                raise ValueError(f"line {line}: {written} may be {file.path} or {rivals[0].path}")
            files.append(replace(file, line=line, written=written))
    return Listing(files, table.columns, table.unused, table.notes)
