"""Says which column of a listing is the label, the split, the group and the times.

The documented headings and the user's mapping are the whole rule. A folder or a labels file has no
heading, so its own name may say that it is a side. Passing over any other column could leak test
videos into training, so the user is asked about each that could still be the split or the group.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from actbench.errors import abbreviate, option
from actbench.readers.classes import natural_order
from actbench.readers.labels.listing import COLUMN_ROLES, TIME_ROLES, Column, Listing
from actbench.readers.labels.segments import TimeColumns, time_columns, time_role_named, time_roles
from actbench.readers.roles import (
    IGNORE,
    SIDES,
    Headings,
    Roles,
    folded,
    map_option,
    map_options,
    question,
    side_named,
    words,
)
from actbench.readers.table import is_number

MAX_FOLDS = 100
_MAX_SIDES_OFFERED = 3
_MAX_COLUMNS_ASKED = 40
_NEVER_TESTED = "-1"  # as in scikit-learn's PredefinedSplit


def _with_endings(nouns: str, endings: str) -> list[str]:
    return [noun + ending for noun in nouns.split() for ending in ("", *endings.split())]


_ENDINGS = "s _id _idx _index _name _no _number"
# If a file has several of the video's headings, those of the first rank count.
VIDEO_HEADINGS = (
    ["video"],
    [*_with_endings("file path video_file clip_file", "_name _path"), "video_path", "clip_path"],
    _with_endings("video clip", "s _id _name"),
)
HEADINGS = Headings(
    {
        "video": [heading for rank in VIDEO_HEADINGS for heading in rank],
        "label": [
            *_with_endings("label class action activity category target", _ENDINGS),
            *_with_endings("action activity class video", "_label"),
            *("classes", "activities", "categories", "action_class", "activity_class"),
        ],
        "group": [
            *_with_endings("group subject person actor participant performer", _ENDINGS),
            *("source_id", "source_video", "youtube_id"),
        ],
        "split": _with_endings("split subset set partition", _ENDINGS),
        "fold": _with_endings("fold kfold cv_fold", _ENDINGS),
        **dict.fromkeys(TIME_ROLES, ()),  # segments.py reads their headings, which have units
    }
)
# A heading with one of these words describes a video, and is never asked about.
_DESCRIPTIVE_WORDS = {
    *("duration", "length", "frames", "fps", "width", "height", "size", "resolution"),
    *("note", "notes", "comment", "comments", "caption", "description"),
}

Sides = dict[str, list[str]]  # by side, the values of a column that make it in one split


@dataclass(frozen=True)
class ColumnRoles:
    """The names of the columns that have a role."""

    label: str
    split: str | None
    is_folds: bool  # each value of the split column is tested in turn
    group: str | None
    times: TimeColumns | None


@dataclass(frozen=True)
class _Settled:
    """The columns that have found their roles, while others may still be asked about."""

    label: Column | None
    label_is_mapped: bool
    split: Column | None
    is_folds: bool
    group: Column | None
    lacks_group: bool  # and the user has not ignored one


@dataclass
class Doubts:
    """Gathers all that is unclear about the columns, so that the user is asked only once."""

    causes: list[str] = field(default_factory=list)
    _answers: dict[str, list[Mapping[str, str]]] = field(default_factory=dict)  # by column
    _titles: dict[str, str] = field(default_factory=dict)

    def offer(self, column: Column, *answers: Mapping[str, str]) -> None:
        """Add mappings that would each settle what a column is."""
        self._titles[column.name] = f"{column.source} ({abbreviate(_shortened(column.distinct))})"
        self._answers.setdefault(column.name, []).extend(answers)

    def offer_roles(self, column: Column, *roles: str) -> None:
        """Add roles that a column may have."""
        self.offer(column, *({column.name: role} for role in roles))

    def __contains__(self, column: Column) -> bool:
        return column.name in self._answers

    def error(self, may_ignore_all: bool = False) -> ValueError:
        """Return the question, which has a line of options for each column."""
        lines = []
        for name, answers in list(self._answers.items())[:_MAX_COLUMNS_ASKED]:
            options = (option("mapping", dict(answer)) for answer in [*answers, {name: IGNORE}])
            lines.append(f"  {self._titles[name]}: {', or '.join(options)}")
        if len(self._answers) > len(lines):
            lines.append(f"  and likewise for {len(self._answers) - len(lines):,} more columns")
        if may_ignore_all and len(lines) > 1:
            lines.append(f"To do without them all, give {map_options(self._answers, IGNORE)}")
        remedy = "Give one choice from each line:\n" + "\n".join(lines)
        if not lines:
            remedy = "Add such a column"
        return ValueError(f"{'; '.join(self.causes)}. {remedy}")


def _shortened(values: Sequence[str]) -> list[str]:
    return [value[:30] if value.isprintable() else repr(value[:30]) for value in values]


def marks_header(cell: str, roles: Roles) -> bool:
    """Return whether a cell shows its line to be the header. A class may well be called `set`."""
    is_mapped = roles.peek(cell) in COLUMN_ROLES and roles.peek(cell) != IGNORE
    return is_mapped or HEADINGS.role(cell) in ("video", "label")


def interpret(listing: Listing, roles: Roles, default_label: str | None = None) -> ColumnRoles:
    """Return which columns are the label, the split and the group, or raise ValueError to ask.

    Args:
        default_label: The level of folders that gives the classes, if there is no labels file.
    """
    assigned = HEADINGS.assign((column.name for column in listing.columns), roles)
    free = [
        column
        for column in listing.columns
        if assigned.get(column.name) != IGNORE
        if column.distinct or assigned.get(column.name) == "label"
    ]
    doubts = Doubts()

    def take(role: str, candidates: Sequence[Column]) -> Column | None:
        chosen = _choose(role, candidates, roles, doubts)
        if chosen:
            free.remove(chosen)
        return chosen

    times = _take_times(free, roles, doubts)
    labels = [column for column in free if assigned.get(column.name) == "label"]
    label = take("label", labels or [column for column in free if column.name == default_label])
    split = take("split", [column for column in free if _gives_split(column, assigned, roles)])
    group = take("group", [column for column in free if _gives_groups(column, assigned, roles)])
    free = [column for column in free if column.distinct and column not in doubts]
    is_only_leftovers = label is not None and not doubts.causes
    if label is None:
        doubts.causes.append("no column is named label")
        for column in free:
            if len(column.distinct) > 1 and not _is_descriptive(column):
                doubts.offer_roles(column, "label")

    has_declined_groups = any(
        role == IGNORE and HEADINGS.role(name) == "group" for name, role in assigned.items()
    )
    settled = _Settled(
        label=label,
        label_is_mapped=label is not None and label.name in assigned,
        split=split,
        is_folds=split is not None and _holds_folds(split, assigned.get(split.name), roles),
        group=group,
        lacks_group=group is None and not has_declined_groups,
    )
    unclear = []
    for column in free:
        if answers := _possible_roles(column, listing, settled):
            doubts.offer(column, *answers)
            unclear.append(column.title)
    if unclear:
        doubts.causes.append(
            f"{abbreviate(unclear)} could change which videos are tested or kept together"
        )
    if label is None or doubts.causes:
        raise doubts.error(may_ignore_all=is_only_leftovers)
    return ColumnRoles(
        label=label.name,
        split=split.name if split else None,
        is_folds=settled.is_folds,
        group=group.name if group else None,
        times=times,
    )


def _take_times(free: list[Column], roles: Roles, doubts: Doubts) -> TimeColumns | None:
    """Return the columns of times, if there are any, and take them out of `free`."""
    candidates = time_roles(free, roles)
    times = time_columns(candidates)
    if candidates and not times:
        doubts.causes.append(
            f"it has times in {abbreviate(map(repr, candidates), 6)}, and a segment needs one start"
            " and one end. Without any, every file is used whole"
        )
    for column in [column for column in free if column.name in candidates]:
        free.remove(column)
        if not times:
            doubts.offer_roles(column, *candidates[column.name])
    return times


def _choose(role: str, candidates: Sequence[Column], roles: Roles, doubts: Doubts) -> Column | None:
    """Return the one column for a role. A mapped one wins, and then one that has its name."""
    mapped = [column for column in candidates if roles.among(column.name, COLUMN_ROLES)]
    exact = [column for column in candidates if folded(column.name) == role]
    headed = [column for column in candidates if not column.is_level]
    rivals = mapped or exact or headed or candidates
    if not rivals:
        return None
    # Of class_id and class_name, the names say more.
    first = min(rivals, key=lambda column: all(map(is_number, column.distinct)))
    others = [column for column in rivals if not _says_the_same(column, first, role)]
    if others:
        doubts.causes.append(f"both {first.title} and {others[0].title} may be the {role}")
        for column in (first, *others):
            doubts.offer_roles(column, "fold" if HEADINGS.role(column.name) == "fold" else role)
    return first


def _says_the_same(column: Column, other: Column, role: str) -> bool:
    if role != "split" or column is other:
        return column.repeats(other)
    sides = list(map(side_named, column.values))
    return all(sides) and sides == list(map(side_named, other.values))


def _is_explicit(column: Column, role: str, roles: Roles) -> bool:
    """Return whether a column is mapped, or has the role's own name rather than another."""
    return roles.peek(column.name) in COLUMN_ROLES or folded(column.name) == role


def _gives_groups(column: Column, assigned: Mapping[str, str], roles: Roles) -> bool:
    if assigned.get(column.name) != "group":
        return False
    if _names_sides(column) and not roles.peek(column.name):
        return False  # a `group` of train and test is asked about
    return len(column.distinct) > 1 or _is_explicit(column, "group", roles)


def _gives_split(column: Column, assigned: Mapping[str, str], roles: Roles) -> bool:
    if assigned.get(column.name) in ("split", "fold"):
        return len(column.distinct) > 1 or _is_explicit(column, "split", roles)
    if roles.peek(column.name) in COLUMN_ROLES:
        return False
    if column.is_lists:
        return any(side_of(value, roles) for value in column.distinct)
    if column.is_level and len(column.distinct) == 1:
        # Folders that are all `train` suggest that the test videos were forgotten.
        return folded(column.distinct[0]) in ("train", "test")
    has_mapped_side = any(roles.peek(value) in SIDES for value in column.distinct)
    return (column.is_level or has_mapped_side) and holds_sides(column, roles)


def _holds_folds(split: Column, role: str | None, roles: Roles) -> bool:
    """Return whether a column's values are tested in turn. Some `fold` columns name sides."""
    if role != "fold" or roles.peek(split.name) == "fold":
        return role == "fold"
    return not any(side_named(value) or roles.peek(value) == "test" for value in split.distinct)


def _is_descriptive(column: Column) -> bool:
    return bool(_DESCRIPTIVE_WORDS.intersection(words(column.name)) or time_role_named(column.name))


def _names_sides(column: Column) -> bool:
    sides = set(map(side_named, column.distinct[: 2 * MAX_FOLDS]))
    return "train" in sides and not sides.isdisjoint(["val", "test"])


def _divides_anew(column: Column, listing: Listing, settled: _Settled) -> bool:
    """Return whether a column ties files together in a way that the class and the sides do not."""
    files = ((video.folder, video.parts) for video in listing.videos)
    sharers = Counter(value for value, _ in set(zip(column.values, files, strict=True)) if value)
    is_shared = max(sharers.values()) > 1
    is_constant = len(set(column.values)) == 1
    # One that follows from folds still matters, as settings are chosen by group inside each.
    implying = [settled.label, None if settled.is_folds else settled.split]
    is_implied = any(other.determines(column) for other in implying if other)
    return is_shared and not is_constant and not is_implied


def _possible_roles(column: Column, listing: Listing, settled: _Settled) -> list[dict[str, str]]:
    """Return the mappings by which a column that has no role could change the result."""
    label = settled.label
    split = settled.split
    group = settled.group
    as_group = [{column.name: "group"}] if settled.lacks_group else []
    repeats_split = split is not None and split.determines(column)
    if _names_sides(column) and not column.is_level and not repeats_split:
        return [{column.name: "split"}, *as_group]
    if _is_descriptive(column) or not _divides_anew(column, listing, settled):
        return []
    answers = as_group
    joins_whole_groups = group is None or (group.determines(column) and not column.repeats(group))
    if split is None and joins_whole_groups and len(column.distinct) <= MAX_FOLDS:
        answers += [{column.name: "fold"}, *_as_sides(column)]
    if label and label.is_level and not settled.label_is_mapped and column.name > label.name:
        # The classes may be this deeper level of folders.
        as_label = {column.name: "label"}
        answers.append(as_label | {label.name: "group" if settled.lacks_group else IGNORE})
        if split is None:
            answers += [as_label | answer for answer in _as_sides(label)]
    return answers


def _as_sides(column: Column) -> list[dict[str, str]]:
    """Return a mapping that trains on the commonest value, unless there are too many to offer."""
    if not 1 < len(column.distinct) <= _MAX_SIDES_OFFERED:
        return []
    commonest, *others = sorted(column.distinct, key=column.values.count, reverse=True)
    return [{column.name: "split", commonest: "train", **dict.fromkeys(others, "test")}]


# What the values of the split's column mean


def side_of(name: str, roles: Roles) -> str | None:
    """Return the side that the mapping gives a value, or else the one that it names."""
    role = roles.peek(name)
    return role if role in SIDES else side_named(name)


def holds_sides(column: Column, roles: Roles) -> bool:
    """Return whether a column's values name two or more sides, and nothing else."""
    sides = set()
    for value in column.distinct:
        if roles.peek(value) != IGNORE:
            sides.add(side_of(value, roles))
        if None in sides:
            return False
    return len(sides) > 1


def split_sides(column: Column, roles: Roles) -> list[Sides]:
    """Return the sides that a column names. Numbered lists may give several splits."""
    mapped = {value: side for value in column.distinct if (side := roles.among(value, SIDES))}
    named = {value: side for value in column.distinct if (side := side_named(value))} | mapped
    unknown = [value for value in column.distinct if value not in named]
    if unknown:
        raise _unknown_sides(column, unknown)
    by_number: dict[str, dict[str, str]] = defaultdict(dict)
    for value, side in named.items():
        by_number[_digits(value)][value] = side
    if column.is_lists and all(len(set(lists.values())) > 1 for lists in by_number.values()):
        return [_sides(column, by_number[number]) for number in natural_order(by_number)]
    sides = _sides(column, named)
    for values in sides.values():
        # As in train1/, test1/, train2/, test2/, which are several splits of the same videos.
        if len(set(map(_digits, values))) > 1 and mapped.keys().isdisjoint(values):
            raise question(
                f"the split in {column.title} has {abbreviate(values)}",
                {
                    "to join them": dict.fromkeys(values, named[values[0]]),
                    "to use the first": dict.fromkeys(values[1:], IGNORE),
                },
            )
    return [sides]


def _digits(name: str) -> str:
    return "".join(re.findall(r"\d", name))


def _unknown_sides(column: Column, unknown: Sequence[str]) -> ValueError:
    if len(unknown) == len(column.distinct) > 1:
        answers = dict(zip(["or the like"], _as_sides(column), strict=False))
        answers["to test on each value in turn"] = {column.name: "fold"}
    else:
        purposes = {"to train on them": "train", "to test them": "test", "to drop them": IGNORE}
        answers = {when: dict.fromkeys(unknown[:10], role) for when, role in purposes.items()}
    return question(
        f"the split in {column.title} has {abbreviate(map(repr, unknown))}, not train or test",
        answers | {"if it is no split": {column.name: IGNORE}},
    )


def _sides(column: Column, named: Mapping[str, str]) -> Sides:
    """Return the sides of one split. `val` is the test side if there is no other."""
    sides = {side: sorted(value for value in named if named[value] == side) for side in SIDES}
    if not sides["test"]:
        sides |= {"val": [], "test": sides["val"]}
    if not sides["train"] or not sides["test"]:
        raise ValueError(
            f"the split in {column.title} has only {abbreviate(named)}, and both sides need videos."
            f" To have folds made instead, give {map_option(column.name, IGNORE)}"
        )
    return sides


def fold_values(column: Column, roles: Roles) -> list[str]:
    """Return the values of a fold column that are each tested in turn."""
    always_trained = {value for value in column.distinct if roles.among(value, ["train"])}
    folds = natural_order(set(column.distinct) - always_trained - {_NEVER_TESTED})
    if len(column.distinct) < 2 or not 0 < len(folds) <= MAX_FOLDS:
        raise ValueError(
            f"{column.title} must name 2 to {MAX_FOLDS} folds, not {len(folds):,}."
            f" If it names none, give {map_option(column.name, IGNORE)}"
        )
    return folds
