"""Accuracies of a saved run."""

from typing import Literal

import numpy as np

from actbench.arrays import Array
from actbench.evaluation.runs import Run

Metric = Literal["top1", "mean_class_accuracy"]


def _correct(run: Run) -> Array:
    return np.asarray(run.scores.argmax(axis=1) == run.record.labels)


def top1(run: Run) -> float:
    return float(_correct(run).mean())


def class_accuracies(run: Run) -> Array:
    """One for each class, and NaN for a class with no test video."""
    labels, count = run.record.labels, len(run.record.classes)
    tested = np.bincount(labels, minlength=count)
    return np.bincount(labels, _correct(run), count) / np.where(tested, tested, np.nan)


def mean_class_accuracy(run: Run) -> float:
    return float(np.nanmean(class_accuracies(run)))
