"""From leaderboard rows to the tables that the tests take."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import InputError
from actbench.experiment.metrics import Metric
from actbench.experiment.runs import Run
from actbench.results.rows import Row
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
            f" {run.record.split_title}. Name methods that were not."
        )
    if ids == wanted:
        return run.correct
    indices = {video_id: index for index, video_id in enumerate(ids)}
    return run.correct[[indices[video_id] for video_id in wanted]]


def _video_weights(run: Run, metric: Metric) -> Array:
    """Return the weight of each test video in the metric. They add up to 1."""
    sizes = np.bincount(run.labels)
    weights = np.ones(len(run.labels)) if metric == "top1" else 1 / sizes[run.labels]
    return np.asarray(weights / weights.sum())


def outcomes_of(rows: Sequence[Row], metric: Metric) -> Outcomes:
    """Return what each source group adds to each row's score.

    A source that is tested in several splits or pairs is still one group.
    """
    references = [rows[0].on([split]).runs[0] for split in rows[0].splits]
    group_names = [group for run in references for group in run.record.groups]
    _, groups = np.unique(group_names, return_inverse=True)
    weights = np.concatenate([_video_weights(run, metric) for run in references]) / len(references)

    def shares(row: Row) -> Array:
        by_split = []
        for reference in references:
            runs = row.on([reference.record.split]).runs
            by_split.append(np.mean([_correct_like(run, reference) for run in runs], axis=0))
        return np.bincount(groups, weights * np.concatenate(by_split))

    return Outcomes(
        shares=np.column_stack([shares(row) for row in rows]),
        weights=np.bincount(groups, weights),
        seeds=seed_noise([[row] for row in rows], metric),
    )
