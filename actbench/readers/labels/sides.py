"""Tells from a column's values which videos are for training, and which for testing."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from actbench.errors import abbreviate
from actbench.readers.labels.listing import Column
from actbench.readers.number_cells import whole_number
from actbench.readers.roles import IGNORE, Roles, map_option, map_options, side_named

__all__ = ["side_named"]
MAX_FOLDS = 100
_SIDES = ("train", "val", "test")
_NEVER_TESTED = "-1"  # as in scikit-learn's PredefinedSplit


@dataclass(frozen=True)
class Sides:
    """The values of a column that make each side of one split."""

    train: list[str]
    validation: list[str]
    test: list[str]


def side_of(name: str, roles: Roles) -> str | None:
    """Return the side that `--map` gives a value, or else the one that it names."""
    role = roles.peek(name)
    return role if role in _SIDES else side_named(name)


def holds_sides(column: Column, roles: Roles) -> bool:
    """Return whether a column's values name two or more sides, and nothing else."""
    values = (value for value in column.distinct if roles.peek(value) != IGNORE)
    sides = set()
    for value in values:
        sides.add(side_of(value, roles))
        if None in sides:
            return False
    return len(sides) > 1


def sides_remedy(column: Column) -> str:
    """Return options that would make the commonest value the training side, and the rest test."""
    ranked = sorted(column.distinct[:10], key=column.values.count, reverse=True)
    return f"{map_option(ranked[0], 'train')} {map_options(ranked[1:], 'test')}"


def _unknown_sides(column: Column, unknown: Sequence[str]) -> ValueError:
    if len(unknown) == len(column.distinct) > 1:
        remedy = f"Give {sides_remedy(column)} or the like"
        remedy += f", or {map_option(column.name, 'fold')} to test on each value in turn"
    else:
        remedy = (
            f"Give {map_options(unknown[:10], 'train')}, {map_options(unknown[:10], 'test')}"
            f" or {map_options(unknown[:10], IGNORE)}"
        )
    return ValueError(
        f"the split in {column.title} has {abbreviate(map(repr, unknown))}, not train or test."
        f" {remedy}."
        f" If it is no split, give {map_option(column.name, IGNORE)}"
    )


def _sides(column: Column, named: dict[str, str | None]) -> Sides:
    """Return the sides of one split. `val` is the test side if there is no other."""
    train, val, test = ([value for value in named if named[value] == side] for side in _SIDES)
    if not train or not (val or test):
        raise ValueError(
            f"the split in {column.title} has only {abbreviate(named)}, and both sides need videos."
            f" To have folds made instead, give {map_option(column.name, IGNORE)}"
        )
    return Sides(train, val, test) if test else Sides(train, [], val)


def split_sides(column: Column, roles: Roles) -> list[Sides]:
    """Return the sides that a column names. Numbered lists may give several splits."""
    mapped = {value: roles.among(value, _SIDES) for value in column.distinct}
    named = {value: role or side_named(value) for value, role in mapped.items()}
    unknown = [value for value, side in named.items() if side is None]
    if unknown:
        raise _unknown_sides(column, unknown)
    by_number: dict[str, dict[str, str | None]] = defaultdict(dict)
    for value, side in named.items():
        by_number[_digits(value)][value] = side
    if column.is_lists and all(len(set(each.values())) > 1 for each in by_number.values()):
        return [_sides(column, by_number[number]) for number in in_order(list(by_number))]
    sides = _sides(column, named)
    for values in (sides.train, sides.validation, sides.test):
        # As in train1/, test1/, train2/, test2/, which are several splits of the same videos.
        if len(set(map(_digits, values))) > 1 and not any(map(mapped.get, values)):
            raise ValueError(
                f"the split in {column.title} has {abbreviate(values)}."
                f" Give {map_options(values, str(named[values[0]]))} to join them,"
                f" or {map_options(values[1:], IGNORE)} to use the first"
            )
    return [sides]


def _digits(name: str) -> str:
    return "".join(re.findall(r"\d", name))


def fold_values(column: Column, roles: Roles) -> list[str]:
    """Return the values of a fold column that are each tested in turn."""
    always_trained = {value for value in column.distinct if roles.among(value, ["train"])}
    always_trained.add(_NEVER_TESTED)
    folds = in_order([value for value in column.distinct if value not in always_trained])
    if len(column.distinct) < 2 or not 0 < len(folds) <= MAX_FOLDS:
        raise ValueError(
            f"{column.title} must name 2 to {MAX_FOLDS} folds, not {len(folds):,}."
            f" If it names none, give {map_option(column.name, IGNORE)}"
        )
    return folds


def in_order(names: Sequence[str]) -> list[str]:
    """Return names sorted as numbers if all are whole numbers, and otherwise as text."""
    if any(whole_number(name) is None for name in names):
        return sorted(names)
    return sorted(names, key=lambda name: (whole_number(name), name))
