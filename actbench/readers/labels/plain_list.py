"""Lists with no header, such as those of mmaction2, SlowFast, VideoMAE, TSN and UCF101.

A line is `path label`, `folder frames label`, or a path whose folder is its class. Spaces, tabs,
commas or semicolons part them. A path may hold those too, so the files show where it ends.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from pathlib import PurePosixPath
from statistics import mode
from typing import NamedTuple

from actbench.readers.files import is_video
from actbench.readers.labels.columns import marks_header
from actbench.readers.labels.listing import Column, Folders, Listing, listed_video
from actbench.readers.roles import IGNORE, Roles, map_option
from actbench.readers.table import (
    MAX_LINES_TO_HEADER,
    Line,
    describe_lines,
    is_comment,
    whole_number,
)

NO_HEADER = "no header row names its columns. Add one, such as video,label"
_FRAMES_COLUMN = "frames"
_MAX_FRAMES_APART = 2  # lists for flow count one fewer, and TSN's lists give the last index
_MAX_LINE_LENGTH = 5000
_DELIMITER = re.compile(r"[\t,;|]")
_SEPARATOR = re.compile(r" *[\t,;|] *| +")


class ListLine(NamedTuple):
    """A video, and the cells that follow it."""

    line: int
    video: str
    cells: list[str]
    separator: str  # empty for spaces


def read_plain_list(text: str, folders: Folders, roles: Roles) -> Listing | None:
    """Return the videos of a list with no header, and None for any other text."""
    found = list_lines(text, partial(_names_video, folders=folders), roles)
    if found is None:
        return None
    rows, skipped = found
    _check_list(rows)
    columns = [Column("label", list(map(_label, rows)))]
    if len(rows[0].cells) == 2:
        columns.append(Column(_FRAMES_COLUMN, [row.cells[0] for row in rows]))
        if roles.peek(_FRAMES_COLUMN) is None:
            _check_frame_counts(rows, folders)
    return Listing(
        videos=[listed_video(row.line, row.video) for row in rows],
        columns=columns,
        unused=[describe_lines(skipped)] if skipped else [],
    )


def list_lines(
    text: str, is_name: Callable[[str], bool], roles: Roles
) -> tuple[list[ListLine], list[Line]] | None:
    """Return a list's lines and its titles and comments, or None if it is a table with a header."""
    stripped = (line.strip().rstrip(",;\t ") for line in text.split("\n"))
    every_line = {number: line for number, line in enumerate(stripped, 1) if line}
    if _has_header(list(every_line.values()), roles):
        return None
    texts = {number: line for number, line in every_line.items() if not is_comment(line)}
    cuts = {number: _cut(number, line, is_name) for number, line in texts.items()}
    shapes = Counter((cut.separator, len(cut.cells)) for cut in cuts.values() if cut)
    if not shapes:
        return None
    separator, count = shapes.most_common(1)[0][0]
    rows = [
        cut or _cut_like(number, texts[number], separator, count) for number, cut in cuts.items()
    ]

    def is_title(row: ListLine) -> bool:
        has_number = row.video.isdecimal() or "".join(row.cells[-1:]).isdecimal()
        return cuts[row.line] is None and not has_number

    titles = list(takewhile(is_title, rows))
    if any(_DELIMITER.search(texts[title.line]) for title in titles):
        return None
    rows = rows[len(titles) :]
    skipped = every_line.keys() - {row.line for row in rows}
    return rows, [Line(number, [every_line[number]]) for number in sorted(skipped)]


def _label(row: ListLine) -> str:
    if row.cells:
        return row.cells[-1]
    return PurePosixPath(row.video.replace("\\", "/")).parent.name


def _has_header(lines: Sequence[str], roles: Roles) -> bool:
    """Return whether a line of headings comes before the first that starts with a video."""
    for line in lines[:MAX_LINES_TO_HEADER]:
        if _cut(0, line, is_video):
            break
        cells = [cell.strip(' "*') for cell in _DELIMITER.split(line)]
        if len(cells) > 1 and any(marks_header(cell, roles) for cell in cells):
            return True
    return False


def _names_video(start: str, folders: Folders) -> bool:
    if not _DELIMITER.search(start):
        return is_video(start) or bool(folders.by_ending.find(start))
    # It may be several cells, of which the last is a path.
    return any(_DELIMITER.search("/".join(file.parts)) for file in folders.by_ending.find(start))


def _cut(number: int, line: str, is_name: Callable[[str], bool]) -> ListLine | None:
    """Return a line cut after its longest start that names a video, or None if none does."""
    for gap in reversed(list(_SEPARATOR.finditer(f"{line[:_MAX_LINE_LENGTH]} "))):
        video = line[: gap.start()].strip('"')
        if not video or not is_name(video):
            continue
        rest = line[gap.end() :]
        separator = gap[0].strip(" ")
        if rest.startswith('"') and rest.endswith('"'):
            return ListLine(number, video, [rest.strip('"')], separator)
        cells = [cell.strip() for cell in rest.split(separator or None) if cell.strip()]
        if not separator and None in map(whole_number, cells):
            cells = [rest]  # a class's name
        return ListLine(number, video, cells, separator)
    return None


def _cut_like(number: int, line: str, separator: str, count: int) -> ListLine:
    """Return the line of a video that is not there, cut as the other lines are."""
    video, *cells = (cell.strip(' "') for cell in line.rsplit(separator or None, count))
    return ListLine(number, video, cells, separator)


def _check_list(rows: Sequence[ListLine]) -> None:
    """Raise unless all lines have one shape, and each has one class."""
    usual_count = mode([len(row.cells) for row in rows if row.cells] or [0])
    named = []
    for number, _, cells, _ in rows:
        if len(cells) > 1 and None in map(whole_number, cells):
            raise ValueError(NO_HEADER)
        if not cells and usual_count:
            raise ValueError(f"line {number} has no label. Give every video one")
        if len(cells) != usual_count or len(cells) > 2:
            raise ValueError(
                f"line {number} has {' '.join(cells)!r} after its video. A line is `path label`"
                " or `folder frames label`, all lines alike, and a video has one class"
            )
        if cells and cells[-1].startswith("-"):
            raise ValueError(f"line {number} has the label {cells[-1]}, which stands for none")
        if cells and whole_number(cells[-1]) is None:
            named.append((number, cells[-1]))
    if 0 < 4 * len(named) < len(rows):  # such as a NaN
        number, label = named[0]
        raise ValueError(f"line {number} has the label {label!r} among numbers")


def _check_frame_counts(rows: Sequence[ListLine], folders: Folders) -> None:
    """Raise unless the first of each line's two numbers is the count of its folder's frames."""
    for number, video, cells, _ in rows:
        counts = [file.frames for file in folders.by_ending.find(video)]
        listed = whole_number(cells[0]) or 0
        is_near = any(count and abs(count - listed) <= _MAX_FRAMES_APART for count in counts)
        if is_near or not counts:
            continue
        remedy = f"give {map_option(_FRAMES_COLUMN, IGNORE)}"
        if counts[0]:
            raise ValueError(
                f"line {number} counts {listed:,} frames, and {video} has {counts[0]:,}."
                f" To use every frame that is there, {remedy}"
            )
        raise ValueError(
            f"line {number} has two numbers after a video file, which may be two classes."
            f" If the first only counts frames, {remedy}"
        )
