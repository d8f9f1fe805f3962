"""Nearest-neighbour retrieval: each test video queries the training videos, by cosine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from actbench._utils.arrays import Array, unit_length
from actbench.errors import InputError
from actbench.metrics.base import Metric, VideoMean
from actbench.protocols.base import EvalSplit, Protocol
from actbench.protocols.registry import register
from actbench.runs.record import Run

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset
    from actbench.methods.base import Clip, Method, TrainingSet

RECALL_AT = (1, 5, 10, 20, 50)

_QUERIES_PER_BATCH = 256


def first_ranks(queries: Array, examples: Array, labels: Array, class_count: int) -> Array:
    """Return (queries, classes): the place, from 1, of each class's nearest example, or inf."""
    ranks = np.full((len(queries), class_count), np.inf)
    examples = unit_length(examples)
    for start in range(0, len(queries), _QUERIES_PER_BATCH):
        cosines = unit_length(queries[start : start + _QUERIES_PER_BATCH]) @ examples.T
        for row, order in enumerate(np.argsort(-cosines, axis=1, kind="stable"), start):
            found, places = np.unique(labels[order], return_index=True)
            ranks[row, found] = places + 1
    return ranks


@dataclass(frozen=True)
class _Queries(EvalSplit):
    def scores(
        self, method: "Method[Any]", training: "TrainingSet", clips: Sequence["Clip"]
    ) -> Array:
        """Return scores in proportion to 1 / rank, from which every R@k can be read again."""
        examples = np.asarray(method.embed(training.clips))
        queries = np.asarray(method.embed(clips))
        if not (np.isfinite(examples).all() and np.isfinite(queries).all()):
            raise InputError(f"{method.name} gave an embedding that is not finite.")
        inverse = 1 / first_ranks(queries, examples, training.labels, training.class_count)
        return np.asarray(inverse / inverse.sum(axis=1, keepdims=True))


def _is_retrieved(k: int, run: Run) -> Array:
    """Return whether each test video has one of its class among its k nearest."""
    if k == 1:
        return run.correct
    if run.record.config.parts:  # a fusion has an order of classes, but none of videos
        return np.full(len(run.labels), np.nan)
    own = run.scores[np.arange(len(run.labels)), run.labels]
    return np.asarray(own * (k + 0.5) > run.scores.max(axis=1))


@register
@dataclass(frozen=True)
class Retrieval(Protocol):
    """R@k is the share of test videos with one of their class among the k nearest."""

    name = "retrieval"
    summary = "Test videos query the training videos by their embeddings"

    def check(self, method: "type[Method[Any]]") -> None:
        from actbench.methods.base import Method

        if method.embed is Method.embed or not method.needs_training:
            raise InputError(
                f"retrieval needs a method that embeds its training videos, such as knn."
                f" {method.name} does not."
            )

    def split(self, dataset: "Dataset", number: int) -> EvalSplit:
        return _Queries([dataset.splits[number]])

    def metrics(self) -> dict[str, Metric]:
        metrics = (VideoMean(f"R@{k}", f"R@{k}", partial(_is_retrieved, k)) for k in RECALL_AT)
        return {metric.name: metric for metric in metrics}
