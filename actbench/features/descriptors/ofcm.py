"""Optical flow co-occurrence matrices (Caetano, dos Santos and Schwartz, 2016)."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from actbench._utils.arrays import Array, Bytes, nearest_indices
from actbench._utils.simd import kernel
from actbench.features import haralick
from actbench.features.descriptors import Channel, Descriptor
from actbench.features.haralick import LEVELS
from actbench.features.votes import polar

_STRIDE_PX = 24  # a cuboid is two strides a side
_FLOWS = 9
_FLOWS_PER_STRIDE = 5
_MIN_PEAK_PX = 2
_OFFSETS = ((0, 1), (1, 1), (1, 0), (1, -1))  # down and across
_SLOWEST_OCTAVE = -3  # level 0 is under 1/4 px, and level 7 is 16 px or more


@kernel
def _count(levels: Array, counts: Array) -> None:
    """Count pairs of levels into (rows, columns, offsets, 8, 8), by their first pixel's block."""
    height, width = levels.shape
    for offset, (down, across) in enumerate(_OFFSETS):
        for y in range(min(height - down, len(counts) * _STRIDE_PX)):
            for column in range(counts.shape[1]):
                block = counts[y // _STRIDE_PX, column, offset]
                first = column * _STRIDE_PX
                stop = min(first + _STRIDE_PX, width - max(across, 0))
                for x in range(max(first, -across), stop):
                    block[levels[y, x], levels[y + down, x + across]] += 1


def _by_cuboid(blocks: Array) -> Array:
    """Return the sum of each 2x2 neighbouring blocks, as (cuboids, ...)."""
    columns = blocks[:, :-1] + blocks[:, 1:]
    return np.asarray((columns[:-1] + columns[1:]).reshape(-1, *blocks.shape[2:]))


def _one_flow(flow: Array) -> tuple[Array, Array]:
    """Return each cuboid's statistics as bytes, and whether it moves enough."""
    magnitudes, angles = polar(flow[..., 0], flow[..., 1])
    rows, columns = (max(side // _STRIDE_PX, 2) for side in magnitudes.shape)
    octaves = np.log2(np.maximum(magnitudes, 2.0**_SLOWEST_OCTAVE)) - _SLOWEST_OCTAVE
    counts = np.zeros((2, rows, columns, len(_OFFSETS), LEVELS, LEVELS), np.int32)
    _count((angles + 0.5).astype(np.uint8) % LEVELS, counts[0])
    _count(np.minimum(octaves, LEVELS - 1).astype(np.uint8), counts[1])
    matrices = _by_cuboid(np.moveaxis(counts, 0, 2))
    shares = haralick.statistics(matrices.reshape(-1, LEVELS, LEVELS)).reshape(len(matrices), -1)
    fast = np.zeros((rows * _STRIDE_PX, columns * _STRIDE_PX), bool)
    covered = (magnitudes >= _MIN_PEAK_PX)[: len(fast), : fast.shape[1]]
    fast[: len(covered), : covered.shape[1]] = covered
    moving = fast.reshape(rows, _STRIDE_PX, columns, _STRIDE_PX).max(axis=(1, 3))
    return np.rint(255 * shares).astype(np.uint8), _by_cuboid(moving)


def _describe(frames: Iterator[Array], flows: Iterator[Array], steps: int) -> Iterator[Bytes]:
    """Yield the descriptors of the moving cuboids, for each stride in time."""
    length = min(_FLOWS, steps)
    latest: deque[tuple[Array, Array]] = deque(maxlen=length)
    for done, flow in enumerate(flows, 1):
        latest.append(_one_flow(flow))
        if done >= length and (done - length) % _FLOWS_PER_STRIDE == 0:
            statistics, moving = zip(
                *(latest[i] for i in nearest_indices(length, _FLOWS)), strict=True
            )
            yield np.hstack(statistics)[np.any(moving, axis=0)]


DESCRIPTOR = Descriptor(_describe, (Channel(_FLOWS * 2 * len(_OFFSETS) * haralick.COUNT, 128),))
