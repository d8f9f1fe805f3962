"""Runs gathered into rows, and ranked on the splits that all the rows share."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import fmean, stdev
from typing import Literal

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.progress import ranges_text
from actbench.datasets.spec import official_names
from actbench.errors import InputError, abbreviate
from actbench.metrics.accuracy import Metric, accuracy, class_accuracies
from actbench.protocols.registry import protocol_of
from actbench.runs.record import Record, Run

PICKED = "picked on test"

_published_datasets = cache(official_names)


def has_published_splits(record: Record) -> bool:
    """Return whether a run is on a benchmark's own splits, and not on any that its user cut."""
    return record.config.dataset in _published_datasets() and not record.config.protocol.code


@dataclass(frozen=True)
class Row:
    """The runs that differ only in split and seed."""

    name: str
    runs: tuple[Run, ...]
    version: Literal["newest", "older"] | None = None  # among the rows that share its full name
    picked_splits: frozenset[int] = frozenset()  # whose test videos helped to choose its setting

    @property
    def record(self) -> Record:
        """The record of any one run, for what they all share."""
        return self.runs[0].record

    @property
    def key(self) -> str:
        return self.record.config.key

    @property
    def full_name(self) -> str:
        """Its method and settings, which no renaming changes and all its versions share."""
        return self.record.name

    @property
    def splits(self) -> list[int]:
        return sorted({run.record.split for run in self.runs})

    @property
    def seeds(self) -> list[int]:
        return sorted({run.record.seed for run in self.runs})

    @property
    def picked(self) -> bool:
        """Whether its setting was picked by hand on videos that it is tested on."""
        return not self.picked_splits.isdisjoint(self.splits)

    @property
    def marked_name(self) -> str:
        return with_marks(self.name, [self])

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

    @cached_property
    def pooled(self) -> bool:
        """Whether its splits are folds, which count as one test set and not each the same.

        Folds share no test video, though a protocol may draw several splits from each.
        """
        records = [runs[0].record for runs in self._runs_by_split]
        if has_published_splits(self.record) or len({record.classes for record in records}) > 1:
            return False
        folds = {frozenset(record.ids) for record in records}
        return len(folds) > 1 and sum(map(len, folds)) == len(frozenset().union(*folds))

    @cached_property
    def _class_sizes(self) -> Array:
        """The (splits, classes) counts of test videos, for splits that share their classes."""
        count = len(self.record.classes)
        return np.array([np.bincount(runs[0].labels, None, count) for runs in self._runs_by_split])

    def video_weights(self, run: Run, metric: Metric) -> Array:
        """Return the weights of a run's test videos in the score. All splits' add up to 1."""
        sizes = self._class_sizes.sum(axis=0) if self.pooled else np.bincount(run.labels)
        if metric == "top1":
            weights = np.full(len(run.labels), 1 / sizes.sum())
        else:
            weights = 1 / (sizes[run.labels] * np.count_nonzero(sizes))
        return np.asarray(weights if self.pooled else weights / len(self._runs_by_split))

    def _over_splits(self, values: Sequence[float] | Array) -> float:
        weights = self._class_sizes.sum(axis=1) if self.pooled else None
        return float(np.average(values, weights=weights))

    def score(self, metric: Metric) -> float:
        """Return the mean over splits, or the score of pooled folds. More seeds weigh no more."""
        if self.pooled and metric == "mean_class_accuracy":
            return float(self.class_accuracies.mean())
        return self._over_splits(self.by_split(metric))

    def mean_of(self, metric: Callable[[Run], float]) -> float:
        """Return the same mean of one of its protocol's own metrics."""
        return self._over_splits([fmean(map(metric, runs)) for runs in self._runs_by_split])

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
            scores = np.array([self.video_weights(run, metric) @ run.correct for run in runs])
            scale = math.sqrt(len(runs) * (len(runs) - 1))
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
        if self.pooled:
            sizes = self._class_sizes[:, is_tested]
            return np.asarray(np.nansum(sizes * by_split[:, is_tested], axis=0) / sizes.sum(axis=0))
        return np.asarray(np.nanmean(by_split[:, is_tested], axis=0))


def with_marks(name: str, rows: Sequence[Row]) -> str:
    """Return a name with what a reader must know of its row, or of its rows on several datasets."""
    versions = {row.version for row in rows}
    if versions & {"older", "newest"}:
        name += " (older)" if "older" in versions else " (newest)"
    return f"{name} ({PICKED})" if any(row.picked for row in rows) else name


def splits_text(row: Row) -> str:
    """Return a row's splits in words, such as "splits 1-3"."""
    noun = protocol_of(row.record).split_noun
    if len(row.splits) > 1:
        noun += "s"
    text = f"{noun} {ranges_text(row.splits)}"
    return f"{text}, pooled" if row.pooled else text


def suffixed_name(run: Run) -> str:
    """Return a name that only this run's row has."""
    return f"{run.name}@{run.record.config.key[:6]}"


def row_names(run: Run) -> set[str]:
    """Return every name by which a user can ask for a run's row."""
    return {run.name, suffixed_name(run), run.record.name, run.record.config.method}


def make_rows(runs: Sequence[Run]) -> list[Row]:
    """Gather runs into rows. Rows that would share a name get a suffix from their keys."""
    by_key: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_key[run.record.config.key].append(run)
    tables = defaultdict(list)
    for group in by_key.values():
        first = group[0]
        tables[first.dataset, protocol_of(first.record).full_name].append(
            Row(first.name, tuple(group))
        )
    return [row for rows in tables.values() for row in _told_apart(rows)]


def _told_apart(rows: Sequence[Row]) -> Iterator[Row]:
    """Yield the rows of one dataset and protocol, each with its version and a name of its own."""
    name_counts = Counter(row.name for row in rows)
    # Rows can have one method and settings, but not the same code, weights or flow behind them.
    by_full_name = defaultdict(list)
    for row in rows:
        by_full_name[row.full_name].append(row)
    for versions in by_full_name.values():
        newest = max(versions, key=lambda row: row.finished)
        for row in versions:
            if name_counts[row.name] > 1:
                row = replace(row, name=suffixed_name(row.runs[0]))
            if len(versions) > 1:
                row = replace(row, version="newest" if row.key == newest.key else "older")
            yield row


def _splits_by_row(rows: Sequence[Row]) -> str:
    """Return the splits that each row has, in words."""
    return abbreviate((f"{row.name} has {ranges_text(row.splits)}" for row in rows), 10)


def with_splits(rows: Sequence[Row], splits: Sequence[int]) -> tuple[list[Row], list[str]]:
    """Return the rows that have all of those splits, and a note on any others."""
    complete = [row for row in rows if set(splits) <= set(row.splits)]
    lacking = [row for row in rows if not set(splits) <= set(row.splits)]
    wanted = ", ".join(map(str, splits))
    if not complete:
        raise InputError(f"Nothing has been run on split {wanted}: {_splits_by_row(rows)}.")
    note = f"Left out, for lack of split {wanted}: {_splits_by_row(lacking)}."
    return complete, [note] if lacking else []


def rank(
    rows: Sequence[Row], splits: Sequence[int] | None, metric: Metric = "top1"
) -> tuple[list[Row], list[str]]:
    """Return the rows, best first, on `splits` or else all that they share, and any notes."""
    rows, notes = with_splits(rows, splits or ())
    if not splits:
        splits = sorted(set.intersection(*(set(row.splits) for row in rows)))
        if not splits:
            raise InputError(
                f"These rows share no split: {_splits_by_row(rows)}."
                " Run the missing ones, name fewer methods, or choose one with --split."
            )
        if any(row.splits != splits for row in rows):
            fewest_first = _splits_by_row(sorted(rows, key=lambda row: len(row.splits)))
            notes.append(f"Only the splits that all rows share count: {fewest_first}.")
    ranked = [row.on(splits) for row in rows]
    ranked.sort(key=lambda row: (-row.score(metric), row.name))
    return ranked, notes
