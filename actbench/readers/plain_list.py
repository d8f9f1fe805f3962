"""Cuts the lines of a list with no header, as mmaction2, SlowFast, TSN and UCF101 write them.

A line starts with a video. Where only spaces part the cells, a path may hold spaces too, so the
names of the videos show where it ends.
"""

import re
from collections.abc import Callable
from statistics import mode

from actbench.readers.files import is_video
from actbench.readers.table import MAX_LINES_TO_HEADER, Line, is_comment, split_lines, whole_number

_HEADER_BYTES = 100_000
_MAX_LINE_LENGTH = 5000


def parse_list(
    text: str, is_name: Callable[[str], bool], is_heading: Callable[[str], bool]
) -> tuple[list[Line], list[Line]]:
    """Return a list's rows, and its titles and comments. A table with a header gives no rows.

    Args:
        is_name: Whether a text names a video.
        is_heading: Whether a cell shows its line to be a header.
    """
    for _, cells in split_lines(text[:_HEADER_BYTES])[:MAX_LINES_TO_HEADER]:
        if is_video(cells[0]):
            break
        if sum(map(bool, cells)) > 1 and any(map(is_heading, cells)):
            return [], []

    lines = [Line(number, list(filter(None, cells))) for number, cells in split_lines(text)]
    firsts = [cells[0] for _, cells in lines if len(cells) > 1]
    is_delimited = 2 * len(firsts) >= len(lines) and any(map(is_name, firsts))
    rows = [] if is_delimited else _cut_at_spaces(text, is_name)
    for number, cells in lines if is_delimited else ():
        if not is_comment(cells[0]):
            cut = _cut_after_video(cells[0], is_name) if len(cells) == 1 else []
            rows.append(Line(number, cut or cells))
    for position, (_, cells) in enumerate(rows):
        # A title names no video, and neither starts nor ends with a number.
        if is_name(cells[0]) or cells[0].isdecimal() or cells[-1].isdecimal():
            listed = {row.number for row in rows[position:]}
            return rows[position:], [line for line in lines if line.number not in listed]
        if is_delimited and len(cells) > 1:
            break  # a header that has no known heading
    return [], []


def _cut_at_spaces(text: str, is_name: Callable[[str], bool]) -> list[Line]:
    """Return the lines but for comments, or none if no line starts with a video."""
    stripped = (line.strip().strip(",;\t ") for line in text.split("\n"))
    texts = {n: line for n, line in enumerate(stripped, 1) if line and not is_comment(line)}
    cuts = {number: _cut_after_video(line, is_name) for number, line in texts.items()}
    if not any(cuts.values()):
        return []
    # The line of a video that is not there is cut as the others are.
    width = mode(len(cells) for cells in cuts.values() if cells)
    return [Line(n, cuts[n] or line.rsplit(maxsplit=width - 1)) for n, line in texts.items()]


def _cut_after_video(line: str, is_name: Callable[[str], bool]) -> list[str]:
    """Return the longest start that names a video, and then some numbers or a class's name."""
    for gap in reversed(list(re.finditer(r"\s+", f"{line[:_MAX_LINE_LENGTH]} "))):
        video = line[: gap.start()].strip('"')
        if video and is_name(video):
            rest = line[gap.end() :].strip('"')
            are_numbers = None not in map(whole_number, rest.split())
            return [video, *(rest.split() if are_numbers else [rest])]
    return []
