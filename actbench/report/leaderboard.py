"""Runs gathered into rows, and ranked on the splits that all the rows share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from actbench.arrays import Array
from actbench.errors import InputError, lookup
from actbench.evaluation.metrics import Metric, class_accuracies, mean_class_accuracy, top1
from actbench.evaluation.runs import Record, Run


@dataclass(frozen=True)
class Row:
    """The runs that differ only in split and seed."""

    name: str
    runs: tuple[Run, ...]

    @property
    def record(self) -> Record:
        """Any one, for what they share."""
        return self.runs[0].record

    @property
    def splits(self) -> list[int]:
        return sorted({run.record.split for run in self.runs})

    @property
    def seeds(self) -> list[int]:
        return sorted({run.record.seed for run in self.runs})

    def on(self, splits: Sequence[int]) -> "Row":
        return replace(self, runs=tuple(run for run in self.runs if run.record.split in splits))

    def _by_split(self, metric: Callable[[Run], Any]) -> Array:
        """Seeds are averaged first, so that a split with more of them weighs no more."""
        runs_of_splits = (self.on([split]).runs for split in self.splits)
        return np.array([np.mean([metric(run) for run in runs], axis=0) for runs in runs_of_splits])

    @property
    def top1(self) -> float:
        return float(self._by_split(top1).mean())

    @property
    def mean_class_accuracy(self) -> float:
        return float(self._by_split(mean_class_accuracy).mean())

    @property
    def class_accuracies(self) -> Array:
        """For the classes that have a test video in any split."""
        by_split = self._by_split(class_accuracies)
        return np.asarray(np.nanmean(by_split[:, ~np.isnan(by_split).all(axis=0)], axis=0))


def make_rows(runs: Sequence[Run]) -> list[Row]:
    grouped: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        grouped[run.record.setup.key].append(run)
    # Runs from two releases can have one name, but not the same method or flow behind it.
    uses = Counter(group[0].record.name for group in grouped.values())
    return [
        Row(name if uses[name := group[0].record.name] == 1 else f"{name}@{key[:6]}", tuple(group))
        for key, group in grouped.items()
    ]


def select_rows(rows: Sequence[Row], names: Sequence[str]) -> list[Row]:
    """A name is that of a row, or of a method for all its rows."""
    choices: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        for name in {row.name, row.record.name, row.record.setup.method}:
            choices[name].append(row)
    chosen = (row for name in names for row in lookup(choices, name, "method with runs"))
    return list({row.name: row for row in chosen}.values())


def _splits_text(rows: Sequence[Row]) -> str:
    return "; ".join(f"{row.name} has {', '.join(map(str, row.splits))}" for row in rows)


def rank(
    rows: Sequence[Row], splits: Sequence[int] | None, metric: Metric = "top1"
) -> tuple[list[Row], list[str]]:
    """The rows, best first, on the given splits or else all that they share. Also, any notes."""
    notes = []
    if splits:
        lacking = [row for row in rows if not set(splits) <= set(row.splits)]
        wanted = ", ".join(map(str, splits))
        if len(lacking) == len(rows):
            raise InputError(f"Nothing has been run on split {wanted}: {_splits_text(rows)}.")
        if lacking:
            notes.append(f"Left out, for lack of split {wanted}: {_splits_text(lacking)}.")
        rows = [row for row in rows if set(splits) <= set(row.splits)]
    else:
        splits = sorted(set.intersection(*(set(row.splits) for row in rows)))
        if not splits:
            raise InputError(
                f"These rows share no split: {_splits_text(rows)}."
                " Run the missing ones, name fewer methods, or choose one with --split."
            )
        if longer := [row for row in rows if row.splits != splits]:
            notes.append(f"Only the splits that all rows share count: {_splits_text(longer)}.")
    return sorted(
        (row.on(splits) for row in rows), key=lambda row: (-getattr(row, metric), row.name)
    ), notes
