"""A file of class names, which gives numbered labels their names and the classes their order.

It has a name on each line, or is numbered as UCF101's `classInd.txt` is, or is JSON.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from actbench.errors import abbreviate, option
from actbench.readers.classes import ClassIndex, Numbering
from actbench.readers.labels.formats import EXPORT_CLASSES, EXPORT_RECORD
from actbench.readers.labels.listing import Column, Listing
from actbench.readers.roles import Headings, Roles, folded
from actbench.readers.table import (
    is_comment,
    is_json,
    parse_table,
    read_text,
    whole_number,
    wrap_errors,
)

MAX_CLASSES = 100_000
_MAX_TITLE_LINES = 5
_HEADINGS = Headings({"name": ("name", "class", "class_name", "label")})
_DELIMITER = re.compile(r"[\t,;|]")
_GAP = r"(?P<gap> *[\t,;:|] *|\.? +)"
_NUMBER = r"(?P<number>\d{1,9})(?:\.0+)?"
_NUMBERED = (
    re.compile(rf'"?{_NUMBER}"?{_GAP}(?P<name>.+)'),
    re.compile(rf'(?P<name>.+?){_GAP}"?{_NUMBER}"?'),
)


@dataclass(frozen=True)
class ClassList:
    """The names of the classes, by number."""

    path: Path
    names: dict[int, str]  # in the order of the numbers
    is_numbered: bool  # if not, the numbers are only places in the file, from 0
    unused: tuple[str, ...] = ()


def read_class_list(path: Path, roles: Roles) -> ClassList:
    """Return a file's class names. In an export's, each line is a name, and they count from 0."""
    with wrap_errors(path, "classes"):
        text = read_text(path, roles)
        if path.name == EXPORT_CLASSES and path.with_name(EXPORT_RECORD).is_file():
            verbatim = path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
            classes = ClassList(path, dict(enumerate(verbatim)), is_numbered=True)
        elif is_json(path):
            classes = _from_json(path, json.loads(text))
        else:
            classes = _from_lines(path, text)
        _check_names(list(classes.names.values()))
        return classes


def _by_number(pairs: list[tuple[int, str]]) -> dict[int, str]:
    names: dict[int, str] = {}
    for number, name in sorted(pairs):
        if names.setdefault(number, name) != name:
            raise ValueError(f"both {names[number]!r} and {name!r} have the number {number}")
    return names


def _from_json(path: Path, value: Any) -> ClassList:
    """Read a list of names, `{name: number}`, `{number: name}`, or a model's `config.json`."""
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return ClassList(path, dict(enumerate(value)), is_numbered=False)
    value = value.get("id2label", value) if isinstance(value, dict) else None
    if isinstance(value, dict) and all(isinstance(item, str | int) for item in value.values()):
        items = [(key, str(item)) for key, item in value.items()]
        for pairs in (items, [(second, first) for first, second in items]):
            if all(number.isdecimal() for number, _ in pairs):
                names = _by_number([(int(number), name) for number, name in pairs])
                return ClassList(path, names, is_numbered=True)
    raise ValueError('it is neither a list of names nor an object such as {"wave": 0, "sit": 1}')


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if re.fullmatch('".*"', name) else name


def _numbered_lines(lines: list[str], pattern: re.Pattern[str]) -> dict[int, str] | None:
    """Return the names by number, unless the numbers are part of the names, as in `180 turn`."""
    matches = [match for match in map(pattern.fullmatch, lines) if match]
    pairs = [(int(match["number"]), _unquoted(match["name"])) for match in matches]
    repeats_a_name = len({name for _, name in pairs}) < len(pairs)
    if len(matches) < max(len(lines), 2) or repeats_a_name:
        return None
    numbers = sorted(number for number, _ in pairs)
    counts_up = numbers[0] <= 1 and numbers[-1] - numbers[0] < len(numbers)
    is_delimited = all(match["gap"].strip(" .") for match in matches)
    return _by_number(pairs) if counts_up or is_delimited else None


def _is_name_heading(cell: str) -> bool:
    return _HEADINGS.role(cell) is not None


def _from_table(path: Path, text: str) -> ClassList:
    """Read a table that has a header."""
    sheet = parse_table(text, _is_name_heading)
    columns = {heading: cells for heading, cells in sheet.columns.items() if any(cells)}
    numbers = [
        heading for heading, cells in columns.items() if None not in map(whole_number, cells)
    ]
    names = [heading for heading in columns if _is_name_heading(heading) and heading not in numbers]
    if len(numbers) != 1 or len(names) != 1:
        raise ValueError("it must have one column of numbers, and one that is headed name")
    pairs = zip(columns.pop(numbers[0]), columns.pop(names[0]), strict=True)
    unused = [f"the column {heading!r} of {path.name}" for heading in columns]
    unused += [f"line {line.number} of {path.name}" for line in sheet.skipped]
    by_number = _by_number([(whole_number(number) or 0, name) for number, name in pairs])
    return ClassList(path, by_number, is_numbered=True, unused=tuple(unused))


def _from_lines(path: Path, text: str) -> ClassList:
    every_line = [line.strip().rstrip(",;\t ") for line in text.split("\n")]
    lines = [line for line in every_line if line and not is_comment(line)]
    start = map(_DELIMITER.split, lines[:_MAX_TITLE_LINES])
    header = next((cells for cells in start if any(map(_is_name_heading, cells))), [])
    if len(header) > 2:
        return _from_table(path, text)

    def described(skipped: list[str]) -> tuple[str, ...]:
        comments = filter(is_comment, every_line)
        return tuple(f"{line[:40]!r} in {path.name}" for line in [*skipped, *comments])

    for pattern in _NUMBERED:
        matching = (i for i, line in enumerate(lines[:_MAX_TITLE_LINES]) if pattern.fullmatch(line))
        top = next(matching, 0)
        names = _numbered_lines(lines[top:], pattern)
        # A header has two cells, which tells it from the first of `jump`, `step 1`, `step 2`.
        if names and (not top or re.search(r"[\t,;:|]", lines[top])):
            return ClassList(path, names, is_numbered=True, unused=described(lines[:top]))
    if len(header) == 2:
        return _from_table(path, text)  # which names what is wrong with it
    names = dict(enumerate(map(_unquoted, lines)))
    return ClassList(path, names, is_numbered=False, unused=described([]))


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


# Naming a listing's labels


def with_class_names(listing: Listing, label: str, class_list: ClassList, roles: Roles) -> Listing:
    """Return the listing with every label spelt as the file of classes spells it."""
    column = listing.column(label)
    index = ClassIndex(list(class_list.names.values()), roles)
    positions = {value: index.spelt(value) for value in column.distinct}
    numbers = {value: number for value in positions if (number := whole_number(value)) is not None}
    notes = list(listing.notes)
    are_names = not class_list.is_numbered and all(
        positions[value] is not None for value in numbers
    )
    if numbers and not are_names:
        numbering = _numbering(listing, column, numbers, class_list, index)
        positions |= {value: numbering[number] for value, number in numbers.items()}
        notes.append(f"Names, from {class_list.path}: {index.describe(numbering)}.")
    names = {value: index.classes[at] for value, at in positions.items() if at is not None}
    for value, video in zip(column.values, listing.videos, strict=True):
        if value and value not in names:
            raise ValueError(
                f"{video.place} has the label {value!r}, which {class_list.path} lacks"
            )
    unused = [*listing.unused, *class_list.unused]
    present = set(names.values())
    if empty := [name for name in index.classes if name not in present]:
        unused.append(f"classes that have no video ({abbreviate(empty)})")
    listing = listing.with_values(label, [names.get(value, "") for value in column.values])
    return replace(listing, unused=unused, notes=notes)


def _numbering(
    listing: Listing,
    label: Column,
    numbers: Mapping[str, int],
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
    if all(index.mapped(str(number)) is None for number in used):
        candidates = _agreeing_with_folders(candidates, listing, label, numbers, class_list, index)
        if class_list.is_numbered and shifted[0] in candidates:
            candidates = shifted[:1]
    try:
        return index.resolve(used, numberings=candidates)
    except ValueError as error:
        raise ValueError(f"against {class_list.path}, {error}") from error


def _agreeing_with_folders(
    candidates: list[Numbering],
    listing: Listing,
    label: Column,
    numbers: Mapping[str, int],
    class_list: ClassList,
    index: ClassIndex,
) -> list[Numbering]:
    """Return the numberings that no class's folder contradicts, and raise if that is none."""
    for level in listing.columns:
        if not level.is_level or level is label or not label.determines(level):
            continue
        positions = {folder: index.spelt(folder) for folder in level.distinct}
        if None in positions.values():
            continue
        for value, folder, video in zip(label.values, level.values, listing.videos, strict=True):
            if not folder or value not in numbers:
                continue
            number = numbers[value]
            agreeing = [
                numbering for numbering in candidates if numbering[number] == positions[folder]
            ]
            if candidates and not agreeing:
                raise ValueError(
                    f"{class_list.path} makes the label {value}"
                    f" {index.classes[candidates[0][number]]!r}, but {video.place} is in the folder"
                    f" {folder}. Give the file of classes that the labels were made with"
                )
            candidates = agreeing
    return candidates


def check_one_kind(listing: Listing, label: str) -> None:
    """Raise if one list has numbers for labels and another has names, as UCF101's have."""
    rows = zip(listing.column(label).values, listing.videos, strict=True)
    named = {video.list_name for value, video in rows if value and whole_number(value) is None}
    numbered = sorted({video.list_name for video in listing.videos} - named)
    if named and numbered:
        raise ValueError(
            f"{numbered[0]} has numbers for labels, and {min(named)} has names."
            f" Give the file that names the numbers, with {option('classes')}"
        )
