"""Array types, and small functions of vectors, of named arrays and of class scores."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

MAX_SIDE_PX = 8192  # of any frame
_ROUNDING = 0.02  # of a sum of half-precision numbers

Array: TypeAlias = NDArray[Any]
Bytes: TypeAlias = NDArray[np.uint8]
Floats: TypeAlias = NDArray[np.float32]
Transform: TypeAlias = Callable[[Array], Array]  # crops and resizes one item


def nearest_indices(size: int, count: int) -> Array:
    """Return which of `size` pixels lies under the centre of each of `count` equal cells."""
    return (2 * np.arange(count) + 1) * size // (2 * count)


def unit_length(values: Array) -> Array:
    """Return the vectors along the last axis at a length of 1. Those of zeros stay so."""
    lengths = np.linalg.norm(values, axis=-1, keepdims=True)
    return np.asarray(values / np.where(lengths > 0, lengths, 1))


def prefixed(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    """Return the arrays with a prefix on their names, so that several sets can be saved as one."""
    return {prefix + name: array for name, array in arrays.items()}


def unprefixed(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    """Return the arrays that `prefixed` gave that prefix."""
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def are_probabilities(scores: Array) -> bool:
    """Return whether no score is negative, and each row adds up to 1."""
    return bool(scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1, rtol=0, atol=_ROUNDING))


def softmax(logits: Array) -> Array:
    """Return the probabilities of logits (examples, classes)."""
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True))


def float32_in_order(probabilities: Array, scores: Array) -> Array:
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


def from_logits(logits: Array) -> Array:
    """Return the softmax of each row as float32, in which no two different logits tie."""
    return float32_in_order(softmax(logits), logits)
