"""Runs gathered into rows, and ranked on the splits that all the rows share."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, stdev

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.progress import ranges_text
from actbench.errors import InputError, lookup, some
from actbench.experiment.metrics import Metric, accuracy, class_accuracies
from actbench.experiment.runs import Record, Run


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

    @property
    def pairs(self) -> dict[int, tuple[str, ...]] | None:
        """The classes of each pair, if it was run on pairs."""
        on_pairs = self.record.setup.pairs
        return {run.record.split: run.record.classes for run in self.runs} if on_pairs else None

    @property
    def finished(self) -> str:
        return max(run.record.provenance.finished for run in self.runs)

    def on(self, splits: Sequence[int]) -> "Row":
        return replace(self, runs=tuple(run for run in self.runs if run.record.split in splits))

    @cached_property
    def _runs_by_split(self) -> list[list[Run]]:
        grouped = defaultdict(list)
        for run in self.runs:
            grouped[run.record.split].append(run)
        return [grouped[split] for split in sorted(grouped)]

    def by_split(self, metric: Metric) -> Array:
        """Seeds are averaged first, so that a split with more of them weighs no more."""
        return np.array(
            [fmean(accuracy(run, metric) for run in runs) for runs in self._runs_by_split]
        )

    def score(self, metric: Metric) -> float:
        return float(self.by_split(metric).mean())

    @property
    def seeds_per_split(self) -> list[int]:
        return list(map(len, self._runs_by_split))

    def seed_variance(self, metric: Metric) -> float:
        """Of the score. A seed's luck is added up over the splits, as it may be the same in all."""
        luck, variances = defaultdict[int, float](float), []
        for runs in (runs for runs in self._runs_by_split if len(runs) > 1):
            scores = np.array([accuracy(run, metric) for run in runs])
            errors = (scores - scores.mean()).round(12)
            variances.append(errors @ errors / (len(runs) - 1))
            for run, error in zip(runs, errors, strict=True):
                luck[run.record.seed] += error / math.sqrt(len(runs) * (len(runs) - 1))
        # A split with one seed is taken to vary as the others do.
        unseen = self.seeds_per_split.count(1) * fmean(variances or [0])
        return (sum(each**2 for each in luck.values()) + unseen) / len(self.splits) ** 2

    def seed_spread(self, metric: Metric) -> float | None:
        """The standard deviation of the score, over the seeds that have every split."""
        by_seed = [
            [accuracy(r, metric) for r in self.runs if r.record.seed == s] for s in self.seeds
        ]
        scores = [fmean(each) for each in by_seed if len(each) == len(self.splits)]
        return stdev(scores) if len(scores) > 1 else None

    @property
    def class_accuracies(self) -> Array:
        """For the classes that have a test video in any split."""
        by_split = np.array(
            [np.mean([class_accuracies(r) for r in runs], axis=0) for runs in self._runs_by_split]
        )
        return np.asarray(np.nanmean(by_split[:, ~np.isnan(by_split).all(axis=0)], axis=0))


def splits_text(row: Row) -> str:
    noun = "pair" if row.record.setup.pairs else "split"
    return f"{noun}{'s' * (len(row.splits) > 1)} {ranges_text(row.splits)}"


def make_rows(runs: Sequence[Run]) -> list[Row]:
    grouped: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        grouped[run.record.setup.key].append(run)
    # Runs from two releases can have one name, but not the same method or flow behind it.
    titles = {
        key: (group[0].record.name, group[0].record.dataset_title) for key, group in grouped.items()
    }
    uses = Counter(titles.values())
    return [
        Row(title[0] + f"@{key[:6]}" * (uses[title] > 1), tuple(grouped[key]))
        for key, title in titles.items()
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
    return some((f"{row.name} has {ranges_text(row.splits)}" for row in rows), 10)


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
        (row.on(splits) for row in rows), key=lambda row: (-row.score(metric), row.name)
    ), notes
