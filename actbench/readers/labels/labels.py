"""Reads labels files of any format, and joins them with the videos that they list."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from actbench.errors import abbreviate
from actbench.readers import csv_io
from actbench.readers.labels import json_records
from actbench.readers.labels.export import CLASSES, RECORD, export_lists
from actbench.readers.labels.huggingface import is_metadata, read_metadata
from actbench.readers.labels.kinetics import read_kinetics
from actbench.readers.labels.listing import (
    Column,
    Folders,
    Listing,
    joined,
    level_columns,
    short_names,
)
from actbench.readers.labels.matching import VideoIndex, find_videos
from actbench.readers.labels.plain_list import read_plain_list
from actbench.readers.labels.sides import side_of
from actbench.readers.labels.something import read_something
from actbench.readers.labels.spreadsheet import is_heading, read_spreadsheet
from actbench.readers.labels.table import Table
from actbench.readers.roles import IGNORE, Roles, folded

__all__ = ["joined"]
_LIST_COLUMN = "list"


def read_table(path: Path, text: str, index: VideoIndex, roles: Roles) -> Table:
    """Return a file's rows, from the first reader that knows its format."""
    if path.suffix.lower() in json_records.SUFFIXES:
        sheet = json_records.json_sheet(text, roles)
        table = read_something(sheet)
    else:
        table = read_plain_list(text, index, roles)
        if table:
            return table
        sheet = csv_io.read_sheet(text, lambda cell: is_heading(cell, roles))
    csv_io.check_headings(sheet, sheet.filled)
    if not any(roles.peek(sheet.name(i)) == "video" for i in sheet.filled):
        table = table or read_metadata(sheet, path, index.folders.paths)
        table = table or read_kinetics(sheet, index)
    return table or read_spreadsheet(sheet, index, roles)


def _read_file(path: Path, name: str, index: VideoIndex, roles: Roles) -> Listing:
    """Return one file's listing. `name` tells it from the others, and is empty if it is alone."""
    with csv_io.reading(path, "labels", allow_json=True) as text:
        table = read_table(path, text, index, roles)
        videos, notes = find_videos(table, side_of(name or path.name, roles), index)
    videos = [replace(video, list_name=name) for video in videos]
    return Listing(videos, table.columns, table.unused, [*table.notes, *notes])


def read_labels(paths: Sequence[Path], folders: Folders, roles: Roles) -> Listing:
    """Return the videos that labels files list, with their columns and those of their folders.

    The names of several files are a column too, which is how one list a side gives a split.
    """
    index = VideoIndex(folders)
    names = short_names(paths) if len(paths) > 1 else [""]
    listings = [_read_file(p, name, index, roles) for p, name in zip(paths, names, strict=True)]
    listing = joined(listings) if len(listings) > 1 else listings[0]
    videos = listing.videos

    taken = {folded(column.name) for column in listing.columns}
    sources = [folders.names.get(video.folder, "") for video in videos]
    levels = level_columns(sources, [video.parts[:-1] for video in videos])
    columns = [*listing.columns, *(level for level in levels if level.name not in taken)]
    if len(paths) > 1:
        name = f"{_LIST_COLUMN}0" if _LIST_COLUMN in taken else _LIST_COLUMN
        columns.append(Column(name, [video.list_name for video in videos], is_lists=True))

    unused = list(listing.unused)
    listed = {(video.folder, video.parts) for video in videos}
    unlisted = [f.parts for f in folders.contents.videos if (f.folder, f.parts) not in listed]
    if unlisted and any(video.folder for video in videos):
        unused.append(f"videos that the labels do not list ({abbreviate(map('/'.join, unlisted))})")
    return replace(listing, columns=columns, unused=unused)


def labels_inside(folders: Folders, roles: Roles) -> tuple[list[Path], Path | None]:
    """Return the labels that come with the videos, and their classes, if a format says where."""
    paths = [file.path for file in folders.contents.files if file.path]
    exports = [path.parent for path in paths if path.name == RECORD]
    videos = [video.path for video in folders.contents.videos if video.path]
    # An export that only lies somewhere beside the videos does not label them.
    if exports and all(video.is_relative_to(exports[0]) for video in videos):
        return export_lists(exports[0]), exports[0] / CLASSES
    metadata = filter(is_metadata, paths)
    return [path for path in metadata if not roles.among(path.name, [IGNORE])], None
