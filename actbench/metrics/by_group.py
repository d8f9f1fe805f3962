"""Rows' scores by source group and by seed, which is what their intervals and tests rest on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain

import numpy as np

from actbench._utils.arrays import Array
from actbench.metrics.base import Metric, ratio
from actbench.metrics.row import Row
from actbench.runs.record import Record, Run
from actbench.stats.outcomes import Outcomes
from actbench.stats.seeds import SeedNoise


def seed_noise(methods: Sequence[Sequence[Row]], metric: Metric) -> SeedNoise:
    """Return the noise of each method's mean score over its rows, of which each dataset has one.

    A seed's residuals are added up over the datasets, as it may be as lucky in all of them.
    """
    variances = []
    dofs = []
    for rows in methods:
        residuals = defaultdict[int, float](float)
        for row in rows:
            for seed, residual in row.seed_residuals(metric).items():
                residuals[seed] += residual / len(rows)
        variances.append(sum(residual**2 for residual in residuals.values()))
        counts = [count for row in rows for count in row.seeds_per_split if count > 1]
        is_fixed = not counts or all(row.deterministic for row in rows)
        dofs.append(np.inf if is_fixed else min(counts) - 1)
    return SeedNoise(np.array(variances, float), np.array(dofs, float))


def _support_influences(run: Run, record: Record, metric: Metric) -> Array:
    """Return what each of a record's `support_groups` adds to a run's score, as a support.

    A video that is reused moves the score of every query that it supports. That is measured from
    the mean of its class, so the influences add up to 0.
    """
    scores = metric.by_video(run)
    known_scores = np.nan_to_num(scores)
    class_means = ratio(
        np.bincount(run.labels, known_scores), np.bincount(run.labels, np.isfinite(scores))
    )
    residuals = metric.weights(run) * np.nan_to_num(scores - class_means[run.labels])
    counts = list(map(len, record.supports))
    groups = np.fromiter(chain.from_iterable(record.supports), np.int64)
    influences = np.bincount(groups, np.repeat(residuals, counts), len(record.support_groups))
    return np.asarray(influences - influences.mean())


class _Groups:
    """Numbers the source groups of some runs. Past a metric's limit, several share each number."""

    def __init__(self, records: Iterable[Record], limit: int | None) -> None:
        names = sorted({name for r in records for name in (*r.groups, *r.support_groups)})
        self.count = min(len(names), limit or len(names))
        self.are_bundled = self.count < len(names)
        self._numbers = {name: place % self.count for place, name in enumerate(names)}

    def numbers(self, names: Sequence[str]) -> Array:
        return np.fromiter(map(self._numbers.__getitem__, names), np.int64, len(names))


def outcomes_of(rows: Sequence[Row], metric: Metric) -> Outcomes:
    """Return what each source group adds to the score of each row. They share their test videos.

    A source that is tested in several splits, pairs or episodes is still one group.
    """
    # A dataset can be grouped anew between runs, so one run of each split has the say.
    references = {run.record.split: run.record for run in reversed(rows[0].runs)}
    groups = _Groups(references.values(), metric.max_groups)
    group_of: dict[str, int] = {}
    for record in references.values():
        group_of.update(zip(record.ids, groups.numbers(record.groups).tolist(), strict=True))

    @cache
    def numbered(ids: tuple[str, ...]) -> tuple[Array, Array]:
        """Return the groups that some videos have, and each video's as an index into those."""
        present, indices = np.unique([group_of[video_id] for video_id in ids], return_inverse=True)
        return present, indices

    shares = np.zeros((groups.count, len(rows)))
    for column, row in enumerate(rows):
        for weight, run in row.weighted_runs(metric.joins_folds):
            present, indices = numbered(run.record.ids)
            shares[present, column] += weight * metric.shares(run, indices)
            if run.record.supports:
                reference = references[run.record.split]
                influences = _support_influences(run, reference, metric)
                np.add.at(
                    shares[:, column], groups.numbers(reference.support_groups), weight * influences
                )
    weights = np.zeros(groups.count)
    for weight, run in rows[0].weighted_runs(metric.joins_folds):
        present, indices = numbered(run.record.ids)
        weights[present] += weight * np.bincount(indices, metric.weights(run))
    kind = "sets of source groups" if groups.are_bundled else "source groups"
    return Outcomes(shares, weights, seed_noise([[row] for row in rows], metric), kind)
