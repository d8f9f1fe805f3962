"""From leaderboard rows to the tables that the tests take."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import InputError
from actbench.metrics.accuracy import Metric
from actbench.protocols.registry import split_title
from actbench.results.rows import Row
from actbench.runs.record import Run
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


def _correct_like(run: Run, reference: Run) -> Array:
    """Return whether a run is right on each video, in the order of the reference run's videos."""
    ids = run.record.ids
    wanted = reference.record.ids
    if run.record.split_digest != reference.record.split_digest or len(ids) != len(wanted):
        raise InputError(
            f"{run.record.name} and {reference.record.name} were scored on different videos in"
            f" {split_title(run.record)}. Name methods that were not."
        )
    if ids == wanted:
        return run.correct
    indices = {video_id: index for index, video_id in enumerate(ids)}
    return run.correct[[indices[video_id] for video_id in wanted]]


def _support_influences(reference: Run, correct: Array, weights: Array) -> Array:
    """Return what each of the record's `support_groups` adds to a score, as a support.

    A video that is reused moves the score of every query that it supports. That is measured from
    the mean of its class, so the influences add up to 0.
    """
    record = reference.record
    labels = reference.labels
    class_means = np.bincount(labels, correct) / np.maximum(np.bincount(labels), 1)
    residuals = weights * (correct - class_means[labels])
    counts = list(map(len, record.supports))
    groups = np.fromiter(chain.from_iterable(record.supports), np.int64)
    influences = np.bincount(groups, np.repeat(residuals, counts), len(record.support_groups))
    return np.asarray(influences - influences.mean())


def outcomes_of(rows: Sequence[Row], metric: Metric) -> Outcomes:
    """Return what each source group adds to each row's score.

    A source that is tested in several splits, pairs or episodes is still one group.
    """
    references = [rows[0].on([split]).runs[0] for split in rows[0].splits]
    records = [run.record for run in references]
    names = [group for each in records for group in (*each.groups, *each.support_groups)]
    _, groups = np.unique(names, return_inverse=True)
    video_weights = [rows[0].video_weights(run, metric) for run in references]

    def shares(row: Row) -> Array:
        terms = []
        for reference, weights in zip(references, video_weights, strict=True):
            runs = row.on([reference.record.split]).runs
            correct = np.mean([_correct_like(run, reference) for run in runs], axis=0)
            terms.append(weights * correct)
            if reference.record.supports:
                terms.append(_support_influences(reference, correct, weights))
        return np.bincount(groups, np.concatenate(terms))

    padded_weights = [
        np.pad(weights, (0, len(record.support_groups)))
        for record, weights in zip(records, video_weights, strict=True)
    ]
    return Outcomes(
        shares=np.column_stack([shares(row) for row in rows]),
        weights=np.bincount(groups, np.concatenate(padded_weights)),
        seeds=seed_noise([[row] for row in rows], metric),
    )
