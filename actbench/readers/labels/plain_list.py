"""Lists with no header, such as those of mmaction2, SlowFast, VideoMAE, TSN and UCF101.

A line is `path label`, `folder frames label`, or a path whose folder is its class. Spaces, tabs,
commas or semicolons part them. A path may hold those too, so the files show where it ends.
"""

import re
from collections import Counter
from collections.abc import Callable
from itertools import takewhile
from pathlib import PurePosixPath
from statistics import mode
from typing import NamedTuple

from actbench.readers import csv_io
from actbench.readers.files import is_video
from actbench.readers.labels.listing import Column
from actbench.readers.labels.matching import VideoIndex
from actbench.readers.labels.spreadsheet import is_heading
from actbench.readers.labels.table import Table
from actbench.readers.number_cells import whole_number
from actbench.readers.roles import IGNORE, Roles, map_option

_FRAMES = "frames"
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


def _cut(line: int, text: str, is_name: Callable[[str], bool]) -> ListLine | None:
    """Return a line cut after its longest start that names a video, or None if none does."""
    for gap in reversed(list(_SEPARATOR.finditer(f"{text[:_MAX_LINE_LENGTH]} "))):
        video = text[: gap.start()].strip('"')
        if not video or not is_name(video):
            continue
        rest = text[gap.end() :]
        separator = gap[0].strip(" ")
        if rest.startswith('"') and rest.endswith('"'):
            return ListLine(line, video, [rest.strip('"')], separator)
        cells = [cell.strip() for cell in rest.split(separator or None) if cell.strip()]
        if not separator and None in map(whole_number, cells):
            cells = [rest]  # a class's name
        return ListLine(line, video, cells, separator)
    return None


def _cut_like(line: int, text: str, separator: str, count: int) -> ListLine:
    """Return the line of a video that is not there, cut as the other lines are."""
    video, *cells = (cell.strip(' "') for cell in text.rsplit(separator or None, count))
    return ListLine(line, video, cells, separator)


def list_lines(
    text: str, is_name: Callable[[str], bool], roles: Roles
) -> tuple[list[ListLine], list[csv_io.Row]] | None:
    """Return a list's lines and any titles above them, or None if it is a table with a header."""
    stripped = (each.strip().rstrip(",;\t ") for each in csv_io.plain_text(text).split("\n"))
    texts = {line: each for line, each in enumerate(stripped, 1) if each}
    for content in list(texts.values())[: csv_io.MAX_LINES_TO_HEADER]:
        if _cut(0, content, is_video):
            break
        cells = [cell.strip(' "*') for cell in _DELIMITER.split(content)]
        if len(cells) > 1 and any(is_heading(cell, roles) for cell in cells):
            return None
    cut = {line: _cut(line, content, is_name) for line, content in texts.items()}
    shapes = Counter((each.separator, len(each.cells)) for each in cut.values() if each)
    if not shapes:
        return None
    separator, count = shapes.most_common(1)[0][0]
    lines = [cut[line] or _cut_like(line, texts[line], separator, count) for line in texts]

    def is_title(each: ListLine) -> bool:
        has_number = each.video.isdecimal() or "".join(each.cells[-1:]).isdecimal()
        return cut[each.line] is None and not has_number

    titles = list(takewhile(is_title, lines))
    if any(_DELIMITER.search(texts[each.line]) for each in titles):
        return None
    return lines[len(titles) :], [csv_io.Row(each.line, [texts[each.line]]) for each in titles]


def _check_shape(each: ListLine, usual_count: int) -> None:
    numbers = list(map(whole_number, each.cells))
    if len(each.cells) > 1 and None in numbers:
        raise ValueError("no header row names its columns. Add one, such as video,label")
    if not each.cells and usual_count:
        raise ValueError(f"line {each.line} has no label. Give every video one")
    if len(each.cells) != usual_count or len(each.cells) > 2:
        raise ValueError(
            f"line {each.line} has {' '.join(each.cells)!r} after its video. A line is"
            " `path label` or `folder frames label`, all lines alike, and a video has one class"
        )
    if each.cells and each.cells[-1].startswith("-"):
        raise ValueError(f"line {each.line} has the label {each.cells[-1]}, which stands for none")


def _check_numbered(lines: list[ListLine]) -> None:
    """Raise for a label such as `NaN` in a list whose labels are numbers."""
    odd = [each for each in lines if each.cells and whole_number(each.cells[-1]) is None]
    if 0 < 4 * len(odd) < len(lines):
        raise ValueError(f"line {odd[0].line} has the label {odd[0].cells[-1]!r} among numbers")


def _check_frame_count(each: ListLine, index: VideoIndex) -> None:
    """Raise unless the first of a line's two numbers is the count of its folder's frames."""
    counts = [file.frames for file in index.like(each.video)]
    listed = whole_number(each.cells[0]) or 0
    if not counts or any(n and abs(n - listed) <= _MAX_FRAMES_APART for n in counts):
        return
    remedy = f"give {map_option(_FRAMES, IGNORE)}"
    if counts[0]:
        raise ValueError(
            f"line {each.line} counts {listed:,} frames, and {each.video} has {counts[0]:,}."
            f" To use every frame that is there, {remedy}"
        )
    raise ValueError(
        f"line {each.line} has two numbers after a video file, which may be two classes."
        f" If the first only counts frames, {remedy}"
    )


def _label(each: ListLine) -> str:
    if each.cells:
        return each.cells[-1]
    return PurePosixPath(each.video.replace("\\", "/")).parent.name


def read_plain_list(text: str, index: VideoIndex, roles: Roles) -> Table | None:
    """Return the videos of a list with no header, and None for any other text."""

    def is_name(start: str) -> bool:
        if not _DELIMITER.search(start):
            return is_video(start) or bool(index.like(start))
        # It may be several cells, of which the last is a path.
        return any(_DELIMITER.search("/".join(file.parts)) for file in index.like(start))

    found = list_lines(text, is_name, roles)
    if found is None:
        return None
    lines, titles = found
    usual_count = mode([len(each.cells) for each in lines if each.cells] or [0])
    for each in lines:
        _check_shape(each, usual_count)
    _check_numbered(lines)
    columns = [Column("label", list(map(_label, lines)))]
    if len(lines[0].cells) == 2:
        columns.append(Column(_FRAMES, [each.cells[0] for each in lines]))
        if roles.peek(_FRAMES) is None:
            for each in lines:
                _check_frame_count(each, index)
    return Table(
        lines=[each.line for each in lines],
        videos=[each.video for each in lines],
        columns=columns,
        unused=[csv_io.lines_text(titles)] if titles else [],
    )
