"""Runs gathered into rows, and ranked on the splits that all the rows share."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, stdev
from typing import Literal

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.progress import ranges_text
from actbench.errors import InputError, some
from actbench.experiment.metrics import Metric, accuracy, class_accuracies
from actbench.experiment.runs import Record, Run


@dataclass(frozen=True)
class Row:
    """The runs that differ only in split and seed."""

    name: str
    runs: tuple[Run, ...]
    version: Literal["newest", "older"] | None = None  # among the rows that share its name

    @property
    def record(self) -> Record:
        """The record of any one run, for what they all share."""
        return self.runs[0].record

    @property
    def splits(self) -> list[int]:
        return sorted({run.record.split for run in self.runs})

    @property
    def seeds(self) -> list[int]:
        return sorted({run.record.seed for run in self.runs})

    @property
    def marked_name(self) -> str:
        """Its name, and whether it is the newest if it has several versions."""
        return f"{self.name} ({self.version})" if self.version else self.name

    @property
    def finished(self) -> str:
        """When its latest run ended."""
        return max(run.record.provenance.finished for run in self.runs)

    def on(self, splits: Sequence[int]) -> "Row":
        """Return the row with only its runs on these splits."""
        return replace(self, runs=tuple(run for run in self.runs if run.record.split in splits))

    def with_seed(self, seed: int) -> "Row":
        """Return the row with only this seed's runs."""
        return replace(self, runs=tuple(run for run in self.runs if run.record.seed == seed))

    @cached_property
    def _runs_by_split(self) -> list[list[Run]]:
        grouped = defaultdict(list)
        for run in self.runs:
            grouped[run.record.split].append(run)
        return [grouped[split] for split in sorted(grouped)]

    def by_split(self, metric: Metric) -> Array:
        """Return the score on each split, as a mean over its seeds."""
        return np.array(
            [fmean(accuracy(run, metric) for run in runs) for runs in self._runs_by_split]
        )

    def score(self, metric: Metric) -> float:
        """Return the mean over splits, in which a split with more seeds weighs no more."""
        return float(self.by_split(metric).mean())

    def mean_of(self, metric: Callable[[Run], float]) -> float:
        """Return the same mean of one of its protocol's own metrics."""
        return fmean(fmean(map(metric, runs)) for runs in self._runs_by_split)

    @property
    def seeds_per_split(self) -> list[int]:
        return list(map(len, self._runs_by_split))

    @property
    def deterministic(self) -> bool:
        """Whether its runs say that no seed can change their scores."""
        return all(run.record.deterministic for run in self.runs)

    @property
    def one_seed(self) -> bool:
        """Whether it may train at random and has a split with just one seed."""
        return not self.deterministic and min(self.seeds_per_split) == 1

    def seed_residuals(self, metric: Metric) -> dict[int, float]:
        """Return each seed's residual, scaled so that the squares add up to the score's variance.

        A seed's residuals are added up over the splits, as it may be as lucky in all of them.
        """
        residuals = defaultdict[int, float](float)
        for runs in self._runs_by_split:
            if len(runs) == 1:
                continue
            scores = np.array([accuracy(run, metric) for run in runs])
            scale = len(self._runs_by_split) * math.sqrt(len(runs) * (len(runs) - 1))
            for run, residual in zip(runs, (scores - scores.mean()).round(12), strict=True):
                residuals[run.record.seed] += residual / scale
        return residuals

    def seed_scores(self, metric: Metric) -> dict[int, float]:
        """Return the score of each seed that has every split."""
        by_seed = {seed: self.with_seed(seed) for seed in self.seeds}
        splits = self.splits
        return {seed: row.score(metric) for seed, row in by_seed.items() if row.splits == splits}

    def seed_spread(self, metric: Metric) -> float | None:
        """Return the standard deviation of the seeds' scores, or None with under two."""
        scores = self.seed_scores(metric)
        return stdev(scores.values()) if len(scores) > 1 else None

    @property
    def class_accuracies(self) -> Array:
        """The accuracy on each class that has a test video in any split."""
        by_split = np.array(
            [np.mean([class_accuracies(r) for r in runs], axis=0) for runs in self._runs_by_split]
        )
        is_tested = ~np.isnan(by_split).all(axis=0)
        return np.asarray(np.nanmean(by_split[:, is_tested], axis=0))


def splits_text(row: Row) -> str:
    """Return a row's splits in words, such as "splits 1-3"."""
    noun = row.record.protocol.split_noun
    if len(row.splits) > 1:
        noun += "s"
    return f"{noun} {ranges_text(row.splits)}"


def _versioned_name(run: Run) -> str:
    return f"{run.name}@{run.record.config.key[:6]}"


def row_names(run: Run) -> set[str]:
    """Return every name by which a user can ask for a run's row."""
    return {run.name, _versioned_name(run), run.record.name, run.record.config.method}


def make_rows(runs: Sequence[Run]) -> list[Row]:
    """Gather runs into rows. Rows that would share a name get a suffix from their keys."""
    by_key: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_key[run.record.config.key].append(run)
    # Runs can have one name, but not the same code, weights or flow behind it.
    namesakes: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for group in by_key.values():
        first = group[0]
        title = (first.name, first.dataset, first.record.protocol.full_name)
        namesakes[title].append(Row(first.name, tuple(group)))
    rows = []
    for versions in namesakes.values():
        if len(versions) == 1:
            rows += versions
            continue
        newest = max(versions, key=lambda row: row.finished)
        for row in versions:
            name = _versioned_name(row.runs[0])
            rows.append(Row(name, row.runs, "newest" if row is newest else "older"))
    return rows


def _splits_by_row(rows: Sequence[Row]) -> str:
    """Return the splits that each row has, in words."""
    return some((f"{row.name} has {ranges_text(row.splits)}" for row in rows), 10)


def rank(
    rows: Sequence[Row], splits: Sequence[int] | None, metric: Metric = "top1"
) -> tuple[list[Row], list[str]]:
    """Return the rows, best first, on `splits` or else all that they share, and any notes."""
    notes = []
    if splits:
        lacking = [row for row in rows if not set(splits) <= set(row.splits)]
        wanted = ", ".join(map(str, splits))
        if len(lacking) == len(rows):
            raise InputError(f"Nothing has been run on split {wanted}: {_splits_by_row(rows)}.")
        if lacking:
            notes.append(f"Left out, for lack of split {wanted}: {_splits_by_row(lacking)}.")
        rows = [row for row in rows if set(splits) <= set(row.splits)]
    else:
        splits = sorted(set.intersection(*(set(row.splits) for row in rows)))
        if not splits:
            raise InputError(
                f"These rows share no split: {_splits_by_row(rows)}."
                " Run the missing ones, name fewer methods, or choose one with --split."
            )
        longer = [row for row in rows if row.splits != splits]
        if longer:
            notes.append(f"Only the splits that all rows share count: {_splits_by_row(longer)}.")
    ranked = [row.on(splits) for row in rows]
    ranked.sort(key=lambda row: (-row.score(metric), row.name))
    return ranked, notes
