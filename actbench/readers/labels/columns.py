"""Decides which column of a listing is the label, the split, the group and the times.

Every other column is named as unused. If one of those divides the videos as a split or a group
would, passing over it could leak test videos into training, so the user is asked.
"""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

from actbench.errors import abbreviate
from actbench.readers.labels.listing import COLUMN_ROLES, Column, Listing
from actbench.readers.labels.segments import TimeColumns, time_columns, time_role_named
from actbench.readers.labels.sides import holds_sides, side_named, side_of, sides_remedy
from actbench.readers.number_cells import is_number, whole_number
from actbench.readers.roles import IGNORE, Roles, folded, map_option, map_options, words

_ROLE_WORDS = {
    "label": {"label", "class", "action", "activity", "category", "target"},
    "group": {"group", "subject", "person", "actor", "source", "participant", "performer"}
    | {"youtube"},
    "split": {"split", "subset", "set", "partition"},
    "fold": {"fold", "kfold"},
}
_FILLER_WORDS = {"id", "idx", "index", "name", "no", "nr", "num", "number", "cv", "data", "video"}
_MEASURE_WORDS = {"duration", "length", "frames", "fps", "width", "height", "size", "resolution"}
_MAX_SIDES = 10  # a column with more values is not taken for a split
_MIN_GROUPS = 3  # one for each fold


@dataclass(frozen=True)
class Meaning:
    """The names of the columns that have a role."""

    label: str
    split: str | None
    is_folds: bool  # each value of the split column is tested in turn
    group: str | None
    times: TimeColumns | None


def role_named(heading: str) -> str | None:
    """Return the role that a heading such as `Subject ID` or `splits` names, if any."""
    names = [word for word in words(heading) if word not in _FILLER_WORDS]
    roles = set()
    for name in names:
        spellings = {name, name.removesuffix("s"), name.removesuffix("es"), name.removesuffix("id")}
        roles.add(next((role for role, known in _ROLE_WORDS.items() if spellings & known), None))
    return roles.pop() if len(roles) == 1 else None


def _choose(candidates: Sequence[Column], role: str, roles: Roles) -> Column | None:
    """Return the one column for a role. A mapped one wins, and then one that has its name."""
    mapped = [column for column in candidates if roles.peek(column.name)]
    exact = [column for column in candidates if folded(column.name) == role]
    headed = [column for column in candidates if not column.is_level]
    rivals = mapped or exact or headed or candidates
    if not rivals:
        return None
    # Of class_id and class_name, the names say more.
    first = min(rivals, key=lambda column: all(map(is_number, column.values)))
    others = [column for column in rivals if not _same(column, first, role)]
    if others:
        options = [map_option(column.name, role) for column in (first, *others)]
        raise ValueError(
            f"both {first.title} and {others[0].title} may be the {role}."
            f" Give just one of {abbreviate(options, 5)}"
        )
    return first


def _same(column: Column, other: Column, role: str) -> bool:
    if role == "split":
        sides = list(map(side_named, column.values))
        return column is other or (all(sides) and sides == list(map(side_named, other.values)))
    return column.repeats(other)


def _label(columns: Sequence[Column], roles: Roles, default: str | None) -> Column:
    candidates = [c for c in columns if _role(c, roles) == "label"]
    label = _choose(candidates, "label", roles)
    label = label or next((column for column in columns if column.name == default), None)
    if label is None:
        options = abbreviate((map_option(column.name, "label") for column in columns), 6)
        remedy = f"Give one of {options}" if columns else "Add one"
        raise ValueError(f"no column is named label. {remedy}")
    return label


def _role(column: Column, roles: Roles) -> str | None:
    """Return the role that `--map` gives a column, or else the one that its heading names."""
    return roles.among(column.name, COLUMN_ROLES) or role_named(column.name)


def _split(columns: Sequence[Column], roles: Roles) -> tuple[Column | None, bool]:
    """Return the column of the split, and whether it holds folds."""

    def gives_split(column: Column) -> bool:
        role = _role(column, roles)
        if column.is_lists and not role and any(side_of(v, roles) for v in column.distinct):
            return True
        if roles.among(column.name, COLUMN_ROLES) or folded(column.name) == "split":
            return role in ("split", "fold")
        if len(column.distinct) < 2:
            # Folders that are all `train` suggest that the test videos were forgotten.
            return column.is_level and folded(column.values[0]) in ("train", "test")
        return role in ("split", "fold") or holds_sides(column, roles)

    split = _choose(list(filter(gives_split, columns)), "split", roles)
    if split is None:
        return None, False
    if roles.peek(split.name):
        return split, roles.peek(split.name) == "fold"
    names_sides = any(side_named(v) or roles.peek(v) == "test" for v in split.distinct)
    return split, role_named(split.name) == "fold" and not names_sides


def _group(columns: Sequence[Column], roles: Roles, has_split: bool) -> Column | None:
    def gives_groups(column: Column) -> bool:
        if _role(column, roles) != "group":
            return False
        if roles.peek(column.name) or folded(column.name) == "group":
            return True
        # A `source` of "web" or "lab" cannot fill the folds, so it is left to be asked about.
        return len(column.distinct) >= (2 if has_split else _MIN_GROUPS)

    return _choose(list(filter(gives_groups, columns)), "group", roles)


def _is_measure(column: Column) -> bool:
    if _MEASURE_WORDS & set(words(column.name)) or time_role_named(column.name):
        return True
    values = column.distinct
    return all(map(is_number, values)) and any(whole_number(value) is None for value in values)


def _could_matter(
    column: Column, label: Column, split: Column | None, group: Column | None, wants_groups: bool
) -> bool:
    """Return whether a column divides the videos as a missing split or group would."""
    filled = sum(map(bool, column.values))
    count = len(column.distinct)
    missing = [role for role, found in (("split", split), ("group", group)) if not found]
    near = (difflib.get_close_matches(word, missing, 1, 0.8) for word in words(column.name))
    if count > 1 and any(near):
        return True
    if not split and {"train", "test"} <= set(map(side_named, column.distinct[:100])):
        return True
    if not 1 < count < filled or 2 * filled <= len(column.values) or _is_measure(column):
        return False
    if label.determines(column):
        return False  # such as the class's number, or its family
    if split and column.is_lists and column.repeats(split):
        return False
    if split and split.determines(column) and all(map(side_named, column.distinct)):
        return False  # the same split again, as in folders named train and test
    if split:
        crosses_classes = column.is_level and label.is_level and not column.determines(label)
        # A group that is on both sides of the split is the very leak to ask about.
        may_be_group = not group and (wants_groups or column.determines(split))
        return may_be_group or crosses_classes
    return not group or (
        count <= _MAX_SIDES and group.determines(column) and count < len(group.distinct)
    )


def _question(doubtful: Sequence[Column], label: Column, has_split: bool) -> ValueError:
    column = doubtful[0]
    choices = [f"{map_option(column.name, 'group')} if videos that share one belong together"]
    if not has_split and len(column.distinct) <= _MAX_SIDES:
        choices.append(f"{sides_remedy(column)} or the like if it is a split")
    if column.is_level and label.is_level and column.name > label.name:
        as_label = map_option(column.name, "label")
        choices.append(f"{as_label} {map_option(label.name, 'group')} if these are the classes")
        if not has_split and 1 < len(label.distinct) <= _MAX_SIDES:
            choices.append(f"{sides_remedy(label)} or the like if those above are a split")
    choices.append(f"{map_options((each.name for each in doubtful), IGNORE)} to do without")
    values = "" if column.is_level else f" ({abbreviate(column.distinct)})"
    return ValueError(
        f"{column.title}{values} could change which videos are tested or kept together."
        f" Give {'; or '.join(choices)}"
    )


def interpret(listing: Listing, roles: Roles, default_label: str | None = None) -> Meaning:
    """Return which columns are the label, the split and the group, or raise ValueError to ask."""
    columns = [c for c in listing.columns if roles.among(c.name, COLUMN_ROLES) != IGNORE]
    columns = [column for column in columns if column.distinct or _role(column, roles) == "label"]
    times = time_columns(columns, roles)
    if times:
        columns = [column for column in columns if column.name not in (times.start, times.end)]
    label = _label(columns, roles, default_label)
    columns = [column for column in columns if column is not label]
    split, is_folds = _split(columns, roles)
    columns = [column for column in columns if column is not split]
    group = _group(columns, roles, has_split=split is not None)
    rest = [column for column in columns if column is not group]
    wants_groups = not any(
        role_named(column.name) == "group" and roles.peek(column.name) == IGNORE
        for column in listing.columns
    )
    doubtful = [c for c in rest if _could_matter(c, label, split, group, wants_groups)]
    if doubtful:
        raise _question(doubtful, label, has_split=split is not None)
    return Meaning(
        label=label.name,
        split=split.name if split else None,
        is_folds=is_folds,
        group=group.name if group else None,
        times=times,
    )
