"""Finds the rows of a gate's baseline that was saved before rows had a `full_name`."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class RowNames(NamedTuple):
    """All that such a baseline knows a row by."""

    name: str
    full_name: str
    method: str
    recipe: str | None
    flow: str | None


def hides_its_settings(old: RowNames) -> bool:
    """Return whether the baseline has only the name that the user gave the row."""
    stem = re.split(r"[\[@]", old.name)[0]
    return bool(old.method) and not old.full_name and not old.method.startswith(stem)


def _by_name(old: RowNames, present: Sequence[RowNames]) -> set[str]:
    if old.full_name:
        return {row.full_name for row in present} & {old.full_name}
    names = {old.name, old.name.rpartition("@")[0]}  # versions differ by a suffix
    of_method = (row for row in present if old.method in ("", row.method))
    return {row.full_name for row in of_method if names & {row.full_name, row.name}}


def full_names(
    old: RowNames, recorded: Sequence[RowNames], present: Sequence[RowNames]
) -> set[str]:
    """Return the full names of the present rows that one of the recorded rows may be.

    In another workspace, a renamed row is found by its method, recipe and flow, unless the
    baseline has several such rows of the method.
    """
    found = _by_name(old, present)
    if found or not hides_its_settings(old):
        return found
    siblings = {row: _by_name(row, present) for row in recorded if row.method == old.method}
    unfound = {row.name.partition("@")[0] for row, names in siblings.items() if not names}
    if len(unfound) > 1:
        return set()
    setup = (old.method, old.recipe, old.flow)
    fitting = {row.full_name for row in present if (row.method, row.recipe, row.flow) == setup}
    return fitting.difference(*siblings.values())
