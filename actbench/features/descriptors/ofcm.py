"""Optical flow co-occurrence matrices (Caetano, dos Santos and Schwartz, 2016).

Each matrix is described by the first twelve texture statistics of Haralick, Shanmugam and Dinstein
(1973).
"""

import math
from collections import deque
from collections.abc import Iterator
from functools import reduce

import numpy as np

from actbench._utils.arrays import Array, Bytes, nearest_indices
from actbench._utils.simd import kernel
from actbench.features.descriptors.base import Channel, Descriptor, polar

_SIDE_PX = 48
_FLOWS = 9
_OFFSETS = ((0, 1), (1, 1), (1, 0), (1, -1))  # down and across
_SLOWEST_OCTAVE = -3  # level 0 is under 1/4 px, and level 7 is 16 px or more

LEVELS = 8
_STATISTIC_COUNT = 12
_SPAN = LEVELS - 1


def _describe(
    frames: Iterator[Array],
    flows: Iterator[Array],
    steps: int,
    stride_px: int = 24,
    stride_flows: int = 5,
    min_peak_px: float = 2,
) -> Iterator[Bytes]:
    """Yield the descriptors of the moving cuboids, for each stride in time."""
    length = min(_FLOWS, steps)
    latest: deque[tuple[Array, Array]] = deque(maxlen=length)
    for done, flow in enumerate(flows, 1):
        latest.append(_one_flow(flow, stride_px, min_peak_px))
        if done >= length and (done - length) % stride_flows == 0:
            statistics, moving = zip(
                *(latest[i] for i in nearest_indices(length, _FLOWS)), strict=True
            )
            yield np.hstack(statistics)[np.any(moving, axis=0)]


def _one_flow(flow: Array, stride_px: int, min_peak_px: float) -> tuple[Array, Array]:
    """Return each cuboid's statistics as bytes, and whether it moves enough."""
    magnitudes, angles = polar(flow[..., 0], flow[..., 1])
    span = _SIDE_PX // stride_px
    rows, columns = (max(side // stride_px, span) for side in magnitudes.shape)
    octaves = np.log2(np.maximum(magnitudes, 2.0**_SLOWEST_OCTAVE)) - _SLOWEST_OCTAVE
    counts = np.zeros((2, rows, columns, len(_OFFSETS), LEVELS, LEVELS), np.int32)
    _count((angles + 0.5).astype(np.uint8) % LEVELS, counts[0], stride_px)
    _count(np.minimum(octaves, LEVELS - 1).astype(np.uint8), counts[1], stride_px)
    matrices = _by_cuboid(np.moveaxis(counts, 0, 2), span)
    shares = haralick_statistics(matrices.reshape(-1, LEVELS, LEVELS)).reshape(len(matrices), -1)
    fast = np.zeros((rows * stride_px, columns * stride_px), bool)
    covered = (magnitudes >= min_peak_px)[: len(fast), : fast.shape[1]]
    fast[: len(covered), : covered.shape[1]] = covered
    moving = fast.reshape(rows, stride_px, columns, stride_px).max(axis=(1, 3))
    return np.rint(255 * shares).astype(np.uint8), _by_cuboid(moving, span)


@kernel
def _count(levels: Array, counts: Array, stride_px: int) -> None:
    """Count pairs of levels into (rows, columns, offsets, 8, 8), by their first pixel's block."""
    height, width = levels.shape
    for offset, (down, across) in enumerate(_OFFSETS):
        for y in range(min(height - down, len(counts) * stride_px)):
            for column in range(counts.shape[1]):
                block = counts[y // stride_px, column, offset]
                first = column * stride_px
                stop = min(first + stride_px, width - max(across, 0))
                for x in range(max(first, -across), stop):
                    block[levels[y, x], levels[y + down, x + across]] += 1


def _by_cuboid(blocks: Array, span: int) -> Array:
    """Return the sum of each square of blocks with that side, as (cuboids, ...)."""
    rows, columns = np.subtract(blocks.shape[:2], span - 1)
    across = reduce(np.add, (blocks[:, first : first + columns] for first in range(span)))
    squares = reduce(np.add, (across[first : first + rows] for first in range(span)))
    return np.asarray(squares.reshape(-1, *blocks.shape[2:]))


@kernel
def haralick_statistics(counts: Array) -> Array:
    """Return the statistics (n, 12) of co-occurrence matrices (n, 8, 8), made symmetric.

    Each is scaled to lie from 0 to 1.
    """
    found = np.zeros((len(counts), _STATISTIC_COUNT), np.float32)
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
        # This is the information measure of correlation.
        found[n, 11] = 2 - entropy / marginal_entropy if marginal_entropy > 1e-9 else 0
    return np.minimum(np.maximum(found, np.float32(0)), np.float32(1))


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


_WIDTH = _FLOWS * 2 * len(_OFFSETS) * _STATISTIC_COUNT
DESCRIPTORS = {"ofcm": Descriptor(_describe, (Channel(_WIDTH, reduced=128),), reads_frames=False)}
