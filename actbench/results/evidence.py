"""From leaderboard rows to the tables that the tests take."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import InputError
from actbench.experiment.metrics import Metric
from actbench.experiment.runs import Run
from actbench.results.rows import Row
from actbench.stats.paired import Outcomes

CLASS_PAIRS = "class pairs"


@dataclass(frozen=True)
class Blocks:
    kind: str  # in the plural
    names: list[str]
    values: Array  # (blocks, methods)


def blocks_of(rows: Sequence[Row], metric: Metric) -> Blocks:
    first = rows[0]
    if first.record.setup.pairs:
        names = [first.on([pair]).record.split_title for pair in first.splits]
        return Blocks(CLASS_PAIRS, names, np.column_stack([row.by_split(metric) for row in rows]))
    tested = np.unique(np.concatenate([run.labels for run in first.runs]))
    names = [first.record.classes[label] for label in tested]
    return Blocks("classes", names, np.column_stack([row.class_accuracies for row in rows]))


def _correct_like(run: Run, model: Run) -> Array:
    """In the order of the other run's videos."""
    ids, wanted = run.record.ids, model.record.ids
    if run.record.split_digest != model.record.split_digest or len(ids) != len(wanted):
        raise InputError(
            f"{run.record.name} and {model.record.name} were scored on different videos in"
            f" {run.record.split_title}. Name methods that were not."
        )
    if ids == wanted:
        return run.correct
    places = {video_id: place for place, video_id in enumerate(ids)}
    return run.correct[[places[video_id] for video_id in wanted]]


def _video_weights(run: Run, metric: Metric) -> Array:
    sizes = np.bincount(run.labels)
    weights = np.ones(len(run.labels)) if metric == "top1" else 1 / sizes[run.labels]
    return np.asarray(weights / weights.sum())


def outcomes_of(rows: Sequence[Row], metric: Metric) -> Outcomes:
    """A source that is tested in several splits or pairs is still one group."""
    models = [rows[0].on([split]).runs[0] for split in rows[0].splits]
    groups = np.unique([g for run in models for g in run.record.groups], return_inverse=True)[1]
    weights = np.concatenate([_video_weights(run, metric) for run in models]) / len(models)

    def shares(row: Row) -> Array:
        by_split = [
            np.mean(
                [_correct_like(run, model) for run in row.on([model.record.split]).runs], axis=0
            )
            for model in models
        ]
        return np.bincount(groups, weights * np.concatenate(by_split))

    return Outcomes(
        np.column_stack([shares(row) for row in rows]),
        np.bincount(groups, weights),
        np.array([row.seed_variance(metric) for row in rows]),
        np.array([max(row.seeds_per_split) for row in rows]),
    )
