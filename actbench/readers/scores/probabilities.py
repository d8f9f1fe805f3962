"""Turns an outside model's scores of any kind into the float32 probabilities of a run."""

import numpy as np

from actbench._utils.arrays import Array, float32_in_order, from_logits

_MIN_TOTAL = 0.9  # of a row of rounded probabilities
_MAX_TOTAL = 1.1


def to_probabilities(scores: Array) -> tuple[Array, str]:
    """Return (videos, classes) probabilities in the scores' order, and what the scores were."""
    with np.errstate(over="ignore"):
        totals = scores.sum(axis=1, keepdims=True)
        if scores.min() >= 0 and totals.min() > 0:
            for unit in (1, 100):
                if _MIN_TOTAL * unit < totals.min() and totals.max() < _MAX_TOTAL * unit:
                    return float32_in_order(scores / totals, scores), "probabilities"
            if scores.max() <= 1:
                return float32_in_order(scores / totals, scores), "scores from 0 to 1"
        return from_logits(scores), "logits"
