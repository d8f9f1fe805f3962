"""Files of class names: one a line, numbered as in UCF101's `classInd.txt`, or JSON."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actbench.readers import csv_io
from actbench.readers.labels.export import CLASSES, is_export
from actbench.readers.number_cells import whole_number
from actbench.readers.roles import folded

MAX_CLASSES = 100_000
_NAME_HEADINGS = ("name", "class", "class_name", "label")
_GAP = r"(?P<gap> *[\t,;:|] *|\.? +)"
_NUMBERED = (
    re.compile(rf'"?(?P<number>\d{{1,9}})"?{_GAP}(?P<name>.+)'),
    re.compile(rf'(?P<name>.+?){_GAP}"?(?P<number>\d{{1,9}})"?'),
)


@dataclass(frozen=True)
class ClassList:
    """The names of the classes, by number."""

    path: Path
    names: dict[int, str]  # in the order of the numbers
    is_numbered: bool  # if not, the numbers are only places in the file, from 0
    unused: tuple[str, ...] = ()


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
    if isinstance(value, dict) and all(isinstance(each, str | int) for each in value.values()):
        items = [(key, str(each)) for key, each in value.items()]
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
    if len(matches) < max(len(lines), 2) or len({name for _, name in pairs}) < len(pairs):
        return None
    numbers = sorted(number for number, _ in pairs)
    counts_up = numbers[0] <= 1 and numbers[-1] - numbers[0] < len(numbers)
    return _by_number(pairs) if counts_up or all(m["gap"].strip(" .") for m in matches) else None


def _from_table(path: Path, text: str) -> ClassList:
    """Read a table that has more columns than a number and a name."""
    sheet = csv_io.read_sheet(text, lambda cell: folded(cell) in _NAME_HEADINGS)
    numbers = [i for i in sheet.filled if all(map(str.isdecimal, sheet.column(i)))]
    names = [
        i for i in sheet.filled if folded(sheet.name(i)) in _NAME_HEADINGS and i not in numbers
    ]
    if len(numbers) != 1 or len(names) != 1:
        raise ValueError("it must have one column of numbers, and one that is headed name")
    pairs = [(int(cells[numbers[0]]), cells[names[0]]) for _, cells in sheet.rows]
    others = (sheet.name(i) for i in sheet.filled if i not in (*numbers, *names))
    unused = tuple(f"the column {name!r} of {path.name}" for name in others)
    return ClassList(path, _by_number(pairs), is_numbered=True, unused=unused)


def _from_lines(path: Path, text: str) -> ClassList:
    stripped = (line.strip().rstrip(",;\t ") for line in csv_io.plain_text(text).split("\n"))
    lines = [line for line in stripped if line]
    headings = [folded(cell).strip('"') for cell in re.split(r"[\t,;|]", "".join(lines[:1]))]
    if len(headings) > 2 and set(headings) & set(_NAME_HEADINGS):
        return _from_table(path, text)
    for pattern in _NUMBERED:
        top = next((i for i, line in enumerate(lines[:5]) if pattern.fullmatch(line)), 0)
        names = _numbered_lines(lines[top:], pattern)
        # A header has two cells, which tells it from the first of `jump`, `step 1`, `step 2`.
        if names and (not top or re.search(r"[\t,;:|]", lines[top])):
            unused = tuple(f"{line[:40]!r} in {path.name}" for line in lines[:top])
            return ClassList(path, names, is_numbered=True, unused=unused)
    return ClassList(path, dict(enumerate(map(_unquoted, lines))), is_numbered=False)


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


def read_class_list(path: Path) -> ClassList:
    """Return a file's class names. In an export's, each line is a name, and they count from 0."""
    with csv_io.reading(path, "classes", allow_json=True) as text:
        if path.name == CLASSES and is_export(path.parent):
            classes = ClassList(
                path, dict(enumerate(text.removesuffix("\n").split("\n"))), is_numbered=True
            )
        elif path.suffix.lower() == ".json":
            classes = _from_json(path, json.loads(text))
        else:
            classes = _from_lines(path, text)
        _check_names(list(classes.names.values()))
        return classes
