"""The first twelve texture statistics of Haralick, Shanmugam and Dinstein (1973)."""

import math

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.simd import kernel

LEVELS = 8
COUNT = 12
_SPAN = LEVELS - 1


@kernel
def _entropy(shares: Array) -> float:
    total = 0.0
    for share in shares:
        if share > 0:
            total -= share * math.log(share)
    return total


@kernel
def _moments(shares: Array) -> tuple[float, float]:
    """Return the mean and variance of a distribution over 0, 1, 2 and so on."""
    mean = square = 0.0
    for value, share in enumerate(shares):
        mean += value * share
        square += value * value * share
    return mean, max(square - mean * mean, 0.0)


@kernel
def statistics(counts: Array) -> Array:
    """Return the statistics (n, 12) of co-occurrence matrices (n, 8, 8), made symmetric.

    Each is scaled to lie from 0 to 1.
    """
    found = np.zeros((len(counts), COUNT), np.float32)
    joint = np.empty(LEVELS * LEVELS)
    marginal = np.empty(LEVELS)
    sums = np.empty(2 * LEVELS - 1)
    gaps = np.empty(LEVELS)
    for n in range(len(counts)):
        marginal[:] = 0
        sums[:] = 0
        gaps[:] = 0
        total = 2.0 * max(counts[n].sum(), 1)
        energy = 0.0
        closeness = 0.0
        for i in range(LEVELS):
            for j in range(LEVELS):
                share = (counts[n, i, j] + counts[n, j, i]) / total
                joint[i * LEVELS + j] = share
                marginal[i] += share
                sums[i + j] += share
                gaps[abs(i - j)] += share
                energy += share * share
                closeness += share / (1 + (i - j) ** 2)
        variance = _moments(marginal)[1]
        entropy = _entropy(joint)
        marginal_entropy = _entropy(marginal)
        sum_mean, sum_variance = _moments(sums)
        gap_mean, gap_variance = _moments(gaps)
        contrast = gap_variance + gap_mean**2
        found[n, 0] = energy
        found[n, 1] = math.sqrt(contrast) / _SPAN
        # This is (1 + correlation) / 2.
        found[n, 2] = 1 - contrast / (4 * variance) if variance > 1e-9 else 1
        found[n, 3] = math.sqrt(variance) / (_SPAN / 2)
        found[n, 4] = closeness
        found[n, 5] = sum_mean / (2 * _SPAN)
        found[n, 6] = math.sqrt(sum_variance) / _SPAN
        found[n, 7] = _entropy(sums) / math.log(len(sums))
        found[n, 8] = entropy / math.log(len(joint))
        found[n, 9] = math.sqrt(gap_variance) / (_SPAN / 2)
        found[n, 10] = _entropy(gaps) / math.log(len(gaps))
        found[n, 11] = (
            2 - entropy / marginal_entropy if marginal_entropy > 1e-9 else 0
        )  # information
    return np.minimum(np.maximum(found, np.float32(0)), np.float32(1))
