"""Nearest neighbours by cosine, and their weighted vote (Wu et al., 2018)."""

import numpy as np

from actbench._utils.arrays import Array

_QUERIES_PER_BATCH = 1024


def unit_length(features: Array) -> Array:
    """Return each row of features divided by its length. A row of zeros stays."""
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    return np.asarray(features / np.where(lengths > 0, lengths, 1))


def nearest(queries: Array, examples: Array, count: int) -> tuple[Array, Array]:
    """Return the indices and cosines (queries, count) of the nearest examples, nearest first."""
    examples = unit_length(examples)
    indices = []
    cosines = []
    for start in range(0, len(queries), _QUERIES_PER_BATCH):
        similarities = unit_length(queries[start : start + _QUERIES_PER_BATCH]) @ examples.T
        order = np.argsort(-similarities, axis=1, kind="stable")[:, :count].copy()
        indices.append(order)
        cosines.append(np.take_along_axis(similarities, order, axis=1))
    return np.concatenate(indices), np.concatenate(cosines)


def knn_probabilities(
    queries: Array,
    examples: Array,
    labels: Array,
    class_count: int,
    *,
    neighbours: int,
    temperature: float,
) -> Array:
    """Return each class's share (queries, classes) of votes that weigh exp(cos / temperature)."""
    indices, cosines = nearest(queries, examples, neighbours)
    weights = np.exp((cosines - cosines[:, :1]).astype(np.float64) / temperature)
    votes = np.zeros((len(queries), class_count))
    np.add.at(votes, (np.arange(len(queries))[:, None], labels[indices]), weights)
    return np.asarray(votes / votes.sum(axis=1, keepdims=True))
