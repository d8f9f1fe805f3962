"""Keeps a dataset as it was prepared, where an earlier release read its labels by other rules."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

# All that was read for a manifest of format 1. With more, its labels would seem to have changed.
FORMAT_1_COLUMNS = ("label", "group", "split")


class ClipLabels(NamedTuple):
    """What a labels file says of one clip."""

    label: str
    group: str | None  # None unless the file gives groups
    split: list[tuple[int, int]]  # each split that has it, with its side there


def changed_roles(
    stored: Mapping[Hashable, ClipLabels], now: Mapping[Hashable, ClipLabels]
) -> list[str]:
    """Return which of `label`, `group` and `split` differ between two readings of one file."""
    return [
        role
        for role in ClipLabels._fields
        if any(getattr(stored[clip], role) != getattr(now[clip], role) for clip in stored)
    ]
