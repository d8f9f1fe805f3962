"""Reads a labels file: a CSV with a row for each video."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from actbench._utils import csv_io
from actbench._utils.roles import IGNORE, Roles, folded, map_option
from actbench.datasets.columns import role_named
from actbench.datasets.files import is_video
from actbench.datasets.listing import Column, Folders, Listing, VideoFile, level_columns
from actbench.errors import some


def _video_column(sheet: csv_io.Sheet, roles: Roles) -> int:
    """Return the mapped column, or the one named video, or the only one that holds videos."""
    columns = [i for i in sheet.filled if roles.peek(sheet.name(i)) in (None, "video")]
    mapped = [i for i in columns if roles.of(sheet.name(i))]
    named = [i for i in columns if folded(sheet.name(i)) == "video"]
    holding = [i for i in columns if 2 * sum(map(is_video, sheet.column(i))) > len(sheet.rows)]
    found = mapped or named or holding
    if len(found) != 1:
        options = some((map_option(sheet.name(i), "video") for i in found or columns), 6)
        raise ValueError(f"it is not clear which column holds the videos. Give one of {options}")
    if is_video(sheet.header[found[0]]):
        raise ValueError("no header row names its columns. Add one, such as video,label")
    return found[0]


def _parts_below(written: str, folders: Sequence[Path], line: int) -> tuple[str, ...]:
    if not written:
        raise ValueError(f"line {line} has no video. Give every row one")
    if re.search("[\0-\x1f]", written):
        raise ValueError(f"line {line} has a control character or a stray quote in its video")
    path = PurePosixPath(written.replace("\\", "/"))
    if path.is_absolute() or Path(written).is_absolute():
        real = Path(written).parent.resolve() / path.name
        for folder in folders:
            if real.is_relative_to(folder):
                return real.relative_to(folder).parts
    elif ".." not in path.parts and path.parts:
        return path.parts
    raise ValueError(f"line {line}: {written} is not a path below the --from folder")


def _find_videos(
    sheet: csv_io.Sheet, column: int, folders: Sequence[Path], files: Sequence[VideoFile]
) -> list[VideoFile]:
    """Return each row's file. Paths are compared as macOS and Windows compare them."""
    by_path = defaultdict(list)
    for file in files:
        by_path[folded("/".join(file.parts))].append(file)
    videos = []
    for line, cells in sheet.rows:
        parts = _parts_below(cells[column], folders, line)
        near = by_path.get(folded("/".join(parts)), [VideoFile(None, parts)])
        file, *rivals = [each for each in near if each.parts == parts] or near
        if rivals:
            raise ValueError(f"line {line}: {cells[column]} may be {file.path} or {rivals[0].path}")
        videos.append(replace(file, line=line))
    return videos


def read_labels(text: str, folders: Folders, roles: Roles) -> Listing:
    """Return the videos that a labels file lists, with its columns and those of their folders."""

    def is_heading(cell: str) -> bool:
        is_mapped = roles.peek(cell) not in (None, IGNORE, "train", "test")
        return is_mapped or folded(cell) == "video" or role_named(cell) == "label"

    sheet = csv_io.read_sheet(text, is_heading)
    csv_io.check_headings(sheet, sheet.filled)
    video_column = _video_column(sheet, roles)
    files = folders.files()
    videos = _find_videos(sheet, video_column, folders.paths, files)

    headed = (i for i, name in enumerate(sheet.header) if name or any(sheet.column(i)))
    columns = [Column(sheet.name(i), sheet.column(i)) for i in headed if i != video_column]
    sources = [folders.names.get(video.folder, "") for video in videos]
    levels = level_columns(sources, [video.parts[:-1] for video in videos])
    taken = {folded(column.name) for column in columns}
    columns += [level for level in levels if level.name not in taken]

    unused = [csv_io.lines_text(sheet.spare)] if sheet.spare else []
    listed = {video.parts for video in videos}
    unlisted = [f.parts for f in files if is_video(f.parts[-1]) and f.parts not in listed]
    if unlisted and any(video.folder for video in videos):
        unused.append(f"videos that the labels do not list ({some(map('/'.join, unlisted))})")
    return Listing(videos, columns, unused)
