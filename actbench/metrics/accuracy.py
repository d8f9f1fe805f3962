"""Accuracies of a saved run."""

from typing import Literal

import numpy as np

from actbench._utils.arrays import Array
from actbench.runs.record import Run

Metric = Literal["top1", "mean_class_accuracy"]
METRIC_TITLES = {"top1": "top-1", "mean_class_accuracy": "mean class accuracy"}


def top1(run: Run) -> float:
    return float(run.correct.mean())


def class_accuracies(run: Run) -> Array:
    """One for each class, and NaN for a class with no test video."""
    labels, count = run.labels, len(run.record.classes)
    tested = np.bincount(labels, minlength=count)
    return np.bincount(labels, run.correct, count) / np.where(tested, tested, np.nan)


def mean_class_accuracy(run: Run) -> float:
    return float(np.nanmean(class_accuracies(run)))


def accuracy(run: Run, metric: Metric) -> float:
    return top1(run) if metric == "top1" else mean_class_accuracy(run)
