"""Turns an outside model's scores of any kind into the float32 probabilities of a run."""

import numpy as np
from scipy.special import softmax

from actbench._utils.arrays import Array

_MIN_TOTAL = 0.9  # of a row of rounded probabilities
_MAX_TOTAL = 1.1


def _float32_in_order(probabilities: Array, scores: Array) -> Array:
    """Return float32 probabilities that differ wherever the scores do, and in the same direction.

    One that rounding has made equal to a lower one is raised by the smallest possible step.
    """
    order = np.argsort(scores, axis=1)
    ranked = np.take_along_axis(scores, order, axis=1)
    steps = np.zeros(scores.shape, np.int32)
    steps[:, 1:] = np.cumsum(ranked[:, 1:] > ranked[:, :-1], axis=1)
    # Floats of 0 or more have the order of their bits, and adding 1 gives the next float.
    rounded = np.abs(probabilities).astype(np.float32)
    bits = np.take_along_axis(rounded, order, axis=1).view(np.int32)
    bits = np.maximum.accumulate(bits - steps, axis=1) + steps
    np.put_along_axis(rounded, order, bits.view(np.float32), axis=1)
    return np.asarray(rounded)


def to_probabilities(scores: Array) -> tuple[Array, str]:
    """Return (videos, classes) probabilities in the scores' order, and what the scores were."""
    with np.errstate(over="ignore"):
        totals = scores.sum(axis=1, keepdims=True)
        if scores.min() >= 0 and totals.min() > 0:
            for unit in (1, 100):
                if _MIN_TOTAL * unit < totals.min() and totals.max() < _MAX_TOTAL * unit:
                    return _float32_in_order(scores / totals, scores), "probabilities"
            if scores.max() <= 1:
                return _float32_in_order(scores / totals, scores), "scores from 0 to 1"
        return _float32_in_order(softmax(scores, axis=1), scores), "logits"
