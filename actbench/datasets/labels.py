"""A user's CSV of videos and labels, as a spreadsheet saves it."""

import difflib
import re
from dataclasses import dataclass
from pathlib import Path

from actbench._utils import csv_io

_REQUIRED, _OPTIONAL = ("video", "label"), ("group", "split")
_SIDES = ("train", "test")


@dataclass(frozen=True)
class Labelled:
    line: int
    video: str
    label: str
    group: str  # empty in every row or in none, as is split
    split: str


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
    named = dict(zip(header, cells, strict=True))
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
    with csv_io.reading(path, "labels") as text:
        header, lines = csv_io.find_header(
            text, set(_REQUIRED).issubset, "the columns video and label"
        )
        _check_header(header := [cell.lower() for cell in header])
        rows = [_parse(header, line, cells) for line, cells in lines]
        if not rows:
            raise ValueError("it lists no videos")
        for column in (*_REQUIRED, *_OPTIONAL):
            _check_column(rows, column)
        if len(sides := {row.split for row in rows}) == 1 and sides != {""}:
            raise ValueError(f"every row has the split {rows[0].split}, and both sides need videos")
    return rows
