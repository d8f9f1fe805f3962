"""A file of class names, which gives numbered labels their names and the classes their order.

It has a name on each line, or is numbered as UCF101's `classInd.txt` is, or is JSON.
"""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actbench.errors import abbreviate
from actbench.readers.classes import ClassIndex, Numbering
from actbench.readers.labels.formats import EXPORT_CLASSES, EXPORT_RECORD
from actbench.readers.labels.listing import Column, Listing
from actbench.readers.roles import Roles, folded, heading_key
from actbench.readers.table import (
    Line,
    describe_lines,
    is_comment,
    is_json,
    parse_table,
    read_text,
    split_lines,
    whole_number,
    wrap_errors,
)

MAX_CLASSES = 100_000
_MAX_TITLE_LINES = 5
_GAP = r"(?P<gap> *[\t,;:|] *|\.? +)"
_NUMBER = r"(?P<number>\d{1,9})(?:\.0+)?"
_NUMBERED = (
    re.compile(rf'"?{_NUMBER}"?{_GAP}(?P<name>.+)'),
    re.compile(rf'(?P<name>.+?){_GAP}"?{_NUMBER}"?'),
)


@dataclass(frozen=True)
class ClassList:
    """The names of the classes, by number."""

    names: dict[int, str]  # in the order of the numbers
    is_numbered: bool  # if not, the numbers are only places in the file, from 0
    unused: Sequence[str] = ()


def name_labels(listing: Listing, label: Column, path: Path, roles: Roles) -> list[str]:
    """Spell every label as a file of classes does, and return all of that file's classes."""
    with wrap_errors(path, "classes"):
        class_list = _read_class_list(path, roles)
        _check_names(list(class_list.names.values()))
    classes = list(class_list.names.values())
    index = ClassIndex(classes, roles)
    positions = {value: index.spelt(value) for value in label.distinct}
    numbers = {value: number for value in positions if (number := whole_number(value)) is not None}
    are_names = not class_list.is_numbered and None not in map(positions.get, numbers)
    if numbers and not are_names:
        try:
            numbering = _numbering(listing, label, numbers, class_list, index)
        except ValueError as error:
            raise ValueError(f"against {path}, {error}") from error
        positions |= {value: numbering[number] for value, number in numbers.items()}
        listing.notes.append(f"Names, from {path}: {index.describe(numbering)}.")
    names = {value: classes[at] for value, at in positions.items() if at is not None}
    for value, video in zip(label.values, listing.videos, strict=True):
        if value and value not in names:
            raise ValueError(f"{video.place} has the label {value!r}, which {path} lacks")
    label.update([names.get(value, "") for value in label.values])
    listing.unused += [f"{part} of {path.name}" for part in class_list.unused]
    present = set(label.distinct)
    if empty := [name for name in classes if name not in present]:
        listing.unused.append(f"classes that have no video ({abbreviate(empty)})")
    return classes


def _numbering(
    listing: Listing,
    label: Column,
    numbers: dict[str, int],
    class_list: ClassList,
    index: ClassIndex,
) -> Numbering:
    """Return each number's class. Numbers may count from 0 or 1, and the file may have a title."""
    used = set(numbers.values())
    shifts = [0, -1, 1, min(class_list.names) - min(used), max(class_list.names) - max(used)]
    shifted = [
        {number - shift: position for position, number in enumerate(class_list.names)}
        for shift in shifts
    ]
    candidates = [numbering for numbering in shifted if used <= numbering.keys()]
    if not candidates or any(index.mapped(str(number)) is not None for number in used):
        return index.resolve(used, candidates)

    trusted = shifted[:3]  # the others need folders or the mapping to confirm them
    for level in listing.columns:
        if not level.is_level or level is label or not label.determines(level):
            continue
        positions = {folder: index.spelt(folder) for folder in level.distinct}
        if None in positions.values():
            continue
        # These folders are named for the classes, so they must agree.
        trusted = shifted
        for value, folder, video in zip(label.values, level.values, listing.videos, strict=True):
            if folder and value in numbers:
                number = numbers[value]
                candidates = [one for one in candidates if one[number] == positions[folder]]
            if not candidates:
                raise ValueError(
                    f"the label {value} is another class, but {video.place} is in the folder"
                    f" {folder}. Give the file of classes that the labels were made with"
                )
    if class_list.is_numbered and shifted[0] in candidates:
        candidates = shifted[:1]
    is_trusted = any(numbering in trusted for numbering in candidates)
    return index.resolve(used, candidates if is_trusted else [])


def _read_class_list(path: Path, roles: Roles) -> ClassList:
    """Return a file's class names. In an export's, each line is a name, and they count from 0."""
    text = read_text(path, roles)
    if path.name == EXPORT_CLASSES and path.with_name(EXPORT_RECORD).is_file():
        verbatim = path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
        return ClassList(dict(enumerate(verbatim)), is_numbered=True)
    return _from_json(json.loads(text)) if is_json(path) else _from_lines(text)


def _by_number(pairs: list[tuple[int, str]], unused: Sequence[str] = ()) -> ClassList:
    names: dict[int, str] = {}
    for number, name in sorted(pairs):
        if names.setdefault(number, name) != name:
            raise ValueError(f"both {names[number]!r} and {name!r} have the number {number}")
    return ClassList(names, is_numbered=True, unused=unused)


def _from_json(value: Any) -> ClassList:
    """Read a list of names, `{name: number}`, `{number: name}`, or a model's `config.json`."""
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return ClassList(dict(enumerate(value)), is_numbered=False)
    value = value.get("id2label", value) if isinstance(value, dict) else None
    if isinstance(value, dict) and all(isinstance(item, str | int) for item in value.values()):
        items = [(key, str(item)) for key, item in value.items()]
        for pairs in (items, [(second, first) for first, second in items]):
            if all(number.isdecimal() for number, _ in pairs):
                return _by_number([(int(number), name) for number, name in pairs])
    raise ValueError('it is neither a list of names nor an object such as {"wave": 0, "sit": 1}')


def _is_name_heading(cell: str) -> bool:
    return heading_key(cell) in ("name", "class", "classname", "label")


def _from_lines(text: str) -> ClassList:
    """Read a name on each line, perhaps with a number before or after it."""
    stripped = (line.strip().rstrip(",;\t ") for line in text.split("\n"))
    every_line = [Line(number, [line]) for number, line in enumerate(stripped, 1) if line]
    comments = [line for line in every_line if is_comment(line.cells[0])]
    rows = [line for line in every_line if not is_comment(line.cells[0])]
    lines = [row.cells[0] for row in rows]
    start = (list(filter(None, cells)) for _, cells in split_lines(text)[:_MAX_TITLE_LINES])
    header = next((cells for cells in start if any(map(_is_name_heading, cells))), [])
    for pattern in _NUMBERED if len(header) <= 2 else ():
        matching = (i for i, line in enumerate(lines[:_MAX_TITLE_LINES]) if pattern.fullmatch(line))
        top = next(matching, 0)
        pairs = _numbered_lines(lines[top:], pattern)
        # A header has two cells, which tells it from the first of `jump`, `step 1`, `step 2`.
        if pairs and (not top or re.search(r"[\t,;:|]", lines[top])):
            return _by_number(pairs, describe_lines(rows[:top] + comments))
    if len(header) > 1:
        return _from_table(text)
    names = dict(enumerate(map(_unquoted, lines)))
    return ClassList(names, is_numbered=False, unused=describe_lines(comments))


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if re.fullmatch('".*"', name) else name


def _numbered_lines(lines: list[str], pattern: re.Pattern[str]) -> list[tuple[int, str]]:
    """Return each number and name, unless the numbers are part of the names, as in `180 turn`."""
    matches = [match for match in map(pattern.fullmatch, lines) if match]
    pairs = [(int(match["number"]), _unquoted(match["name"])) for match in matches]
    repeats_a_name = len({name for _, name in pairs}) < len(pairs)
    if len(matches) < max(len(lines), 2) or repeats_a_name:
        return []
    numbers = sorted(number for number, _ in pairs)
    counts_up = numbers[0] <= 1 and numbers[-1] - numbers[0] < len(numbers)
    is_delimited = all(match["gap"].strip(" .") for match in matches)
    return pairs if counts_up or is_delimited else []


def _from_table(text: str) -> ClassList:
    """Read a table that has a header."""
    sheet = parse_table(text, _is_name_heading)
    columns = {heading: cells for heading, cells in sheet.columns.items() if any(cells)}
    numbers = [heading for heading in columns if None not in map(whole_number, columns[heading])]
    names = [heading for heading in columns if _is_name_heading(heading) and heading not in numbers]
    if len(numbers) != 1 or len(names) != 1:
        raise ValueError("it must have one column of numbers, and one that is headed name")
    pairs = zip(columns.pop(numbers[0]), columns.pop(names[0]), strict=True)
    unused = [*(f"the column {heading!r}" for heading in columns), *describe_lines(sheet.skipped)]
    return _by_number([(whole_number(number) or 0, name) for number, name in pairs], unused)


def _check_names(names: list[str]) -> None:
    if not 0 < len(names) <= MAX_CLASSES:
        raise ValueError(f"it must name 1 to {MAX_CLASSES:,} classes, not {len(names):,}")
    for name in names:
        if not name.strip() or re.search("[\0-\x1f\ud800-\udfff]", name):
            raise ValueError(f"{name!r} is empty, or holds a control character")
    keys = (folded(name) if whole_number(name) is None else whole_number(name) for name in names)
    commonest, count = Counter(keys).most_common(1)[0]
    if count > 1:
        raise ValueError(f"it names {commonest!r} twice")
