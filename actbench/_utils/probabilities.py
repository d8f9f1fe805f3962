"""Class scores of any kind as probabilities."""

import numpy as np

from actbench._utils.arrays import Array, Floats

_ROUNDING = 0.02  # of a sum of half-precision numbers


def are_probabilities(scores: Array) -> bool:
    """Return whether no score is negative, and each row adds up to 1."""
    return bool(scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1, rtol=0, atol=_ROUNDING))


def from_logits(logits: Array) -> Floats:
    """Return the softmax of each row, in which the highest logit keeps the highest probability."""
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities = (powers / powers.sum(axis=1, keepdims=True)).astype(np.float32)
    # Logits that are very close would tie in float32, and the first class would win.
    rows = np.flatnonzero(probabilities.argmax(axis=1) != logits.argmax(axis=1))
    best = logits.argmax(axis=1)[rows]
    probabilities[rows, best] = np.nextafter(probabilities[rows, best], np.float32(1))
    return np.asarray(probabilities)
