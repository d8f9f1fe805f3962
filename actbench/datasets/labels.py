"""A user's CSV of videos and labels, as a spreadsheet saves it."""

import csv
import difflib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from actbench.errors import InputError

MAX_BYTES = 500_000_000
_MOST_LINES_TO_HEADER = 50
_REQUIRED, _OPTIONAL = ("video", "label"), ("group", "split")
_SIDES = ("train", "test")


@dataclass(frozen=True)
class Labelled:
    line: int
    video: str
    label: str
    group: str  # empty in every row or in none, as is split
    split: str


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, [cell.strip() for cell in cells]


def _table(text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header in lower case, and the rows under it. The separator is the one that finds it."""
    for separator in ",;\t|":
        rows = _rows(text, separator)
        for _, cells in islice(rows, _MOST_LINES_TO_HEADER):
            if set(_REQUIRED) <= set(header := [cell.lower() for cell in cells]):
                return header, rows
    raise ValueError("no header row names the columns video and label")


def _check_header(header: list[str]) -> None:
    for column in (*_REQUIRED, *_OPTIONAL):
        if header.count(column) > 1:
            raise ValueError(f"two columns are named {column}")
    # Passing over a misspelt group or split would leak test videos into training.
    for column in set(_OPTIONAL).difference(header):
        for name in header:
            if column in re.findall("[a-z]+", name) or difflib.get_close_matches(
                name, [column], 1, 0.8
            ):
                raise ValueError(
                    f"the column {name!r} looks like {column}. Name it so, or else less like it"
                )


def _parse(header: list[str], line: int, cells: list[str]) -> Labelled:
    if any(cells[len(header) :]):
        raise ValueError(
            f"line {line} has more cells than the header. Quote names that hold the separator"
        )
    named = dict(zip(header, cells, strict=False))
    video, label, group, split = (named.get(column, "") for column in (*_REQUIRED, *_OPTIONAL))
    if re.search("[\r\n]", video + label + group):
        raise ValueError(f"line {line} ends a cell of several lines. Look for a stray quote")
    if re.search("[\0-\x1f]", video + label + group):
        raise ValueError(f"line {line} has a control character in a cell")
    if split.lower() not in ("", *_SIDES):
        raise ValueError(f"line {line} has the split {split!r}, not train or test")
    return Labelled(line, video, label, group, split.lower())


def _check_column(rows: list[Labelled], column: str) -> None:
    cells = [(row.line, getattr(row, column)) for row in rows]
    blank = [line for line, value in cells if not value]
    if blank and (column in _REQUIRED or len(blank) < len(rows)):
        raise ValueError(f"line {blank[0]} has no {column}. Give every row one")
    if column == "video":
        return
    spellings: dict[str, tuple[int, str]] = {}
    for line, value in cells:
        first_line, first = spellings.setdefault(" ".join(value.casefold().split()), (line, value))
        if value != first:
            raise ValueError(
                f"line {line} has the {column} {value!r}, and line {first_line} has {first!r}."
                " Spell them alike, or make them clearly different"
            )


def read_labels(path: Path) -> list[Labelled]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it passes the limit of {MAX_BYTES:,} bytes")
        header, lines = _table(path.read_text(encoding="utf-8-sig"))
        _check_header(header)
        rows = [
            _parse(header, line, cells)
            for line, cells in lines
            if any(cells) and [cell.lower() for cell in cells] != header
        ]
        if not rows:
            raise ValueError("it lists no videos")
        for column in (*_REQUIRED, *_OPTIONAL):
            _check_column(rows, column)
        if len(sides := {row.split for row in rows}) == 1 and sides != {""}:
            raise ValueError(f"every row has the split {rows[0].split}, and both sides need videos")
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except (ValueError, csv.Error) as error:
        raise InputError(f"Cannot use the labels in {path}: {error}.") from error
    return rows
