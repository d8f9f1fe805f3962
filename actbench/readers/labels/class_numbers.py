"""Gives numbered labels their names, from a file of classes."""

from dataclasses import replace

from actbench.errors import abbreviate
from actbench.readers.labels.class_list import ClassList
from actbench.readers.labels.listing import Column, Listing
from actbench.readers.number_cells import whole_number
from actbench.readers.roles import CLASS, Roles, folded, map_option


def _spelling(name: str) -> str:
    return folded(name).replace("_", " ")


def _known_names(
    listing: Listing, label: Column, classes: ClassList, roles: Roles
) -> dict[str, tuple[str, str]]:
    """Return the class that `--map`, or else a class's folder, gives a number, and who says so."""
    spelt = {_spelling(name): name for name in classes.names.values()}
    known = {}
    for value in label.distinct:
        role = roles.peek(value) or ""
        if role.startswith(CLASS):
            roles.of(value)
            name = role.removeprefix(CLASS)
            known[value] = (spelt.get(_spelling(name), name), "--map says so")
    if known:
        return known
    for level in listing.columns:
        is_classes = level.is_level and all(_spelling(each) in spelt for each in level.distinct)
        if not is_classes or level is label or not label.determines(level):
            continue
        for value, folder, video in zip(label.values, level.values, listing.videos, strict=True):
            if folder and value not in known:
                reason = f"{video.place} is in the folder {folder}"
                known[value] = (spelt[_spelling(folder)], reason)
    return known


def _names_of(
    numbers: dict[str, int], classes: ClassList, known: dict[str, tuple[str, str]]
) -> dict[str, str]:
    """Return each number's name. Numbers may count from 0 or 1, and the file may have a title."""
    low = min(numbers.values())
    high = max(numbers.values())
    shifts = dict.fromkeys([0, -1, 1, min(classes.names) - low, max(classes.names) - high])
    readings = [
        {value: classes.names[number + shift] for value, number in numbers.items()}
        for shift in shifts
        if all(number + shift in classes.names for number in numbers.values())
    ]
    if not readings:
        raise ValueError(
            f"its labels are numbers from {low} to {high}, which do not fit the"
            f" {len(classes.names):,} classes in {classes.path}"
        )
    agreeing = [
        r for r in readings if all(r.get(v, name) == name for v, (name, _) in known.items())
    ]
    if not agreeing:
        value = next(v for v, (name, _) in known.items() if readings[0].get(v, name) != name)
        name, reason = known[value]
        raise ValueError(
            f"{classes.path} makes the label {value} {readings[0][value]!r}, but it is {name!r},"
            f" as {reason}. Give the file of classes that the labels were made with"
        )
    as_numbered = {value: classes.names.get(number) for value, number in numbers.items()}
    if len(agreeing) == 1 or (classes.is_numbered and as_numbered == agreeing[0]):
        return agreeing[0]
    value = min(numbers, key=numbers.__getitem__)
    options = (map_option(value, CLASS + each[value]) for each in agreeing[:2])
    raise ValueError(
        f"its labels are numbers from {low} to {high}, which does not show where they start among"
        f" the {len(classes.names):,} lines of {classes.path}. Give {' or '.join(options)}"
    )


def with_class_names(listing: Listing, label: str, classes: ClassList, roles: Roles) -> Listing:
    """Return the listing with every label spelt as the file of classes spells it."""
    column = listing.column(label)
    spelt = {folded(name): name for name in classes.names.values()}
    names = {value: spelt[folded(value)] for value in column.distinct if folded(value) in spelt}
    numbers = {v: number for v in column.distinct if (number := whole_number(v)) is not None}
    notes = []
    if numbers and (classes.is_numbered or not numbers.keys() <= names.keys()):
        names |= _names_of(numbers, classes, _known_names(listing, column, classes, roles))
        first = sorted(numbers, key=numbers.__getitem__)[:3]
        pairs = ", ".join(f"{value} is {names[value]}" for value in first)
        notes.append(f"Names, from {classes.path}: {pairs}.")
    for value, video in zip(column.values, listing.videos, strict=True):
        if value and value not in names:
            raise ValueError(f"{video.place} has the label {value!r}, which {classes.path} lacks")
    named = replace(column, values=[names.get(value, "") for value in column.values])
    unused = [*listing.unused, *classes.unused]
    present = set(named.distinct)
    empty = [name for name in classes.names.values() if name not in present]
    if empty:
        unused.append(f"classes that have no video ({abbreviate(empty)})")
    columns = [named if each is column else each for each in listing.columns]
    return Listing(listing.videos, columns, unused, [*listing.notes, *notes])


def check_one_kind(listing: Listing, label: str) -> None:
    """Raise if one list has numbers for labels and another has names, as UCF101's have."""
    rows = zip(listing.column(label).values, listing.videos, strict=True)
    named = {video.list_name for value, video in rows if value and whole_number(value) is None}
    numbered = sorted({video.list_name for video in listing.videos} - named)
    if named and numbered:
        raise ValueError(
            f"{numbered[0]} has numbers for labels, and {min(named)} has names."
            " Give the file that names the numbers, with --classes"
        )
