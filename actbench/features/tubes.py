"""The histograms in a 32x32 patch around each tracked point, from one integral image a frame."""

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.simd import kernel
from actbench.features.votes import ORIENTATIONS, gradients, polar

# The first bin of HOG, HOF, and MBH in x and in y. HOF has a ninth, for stillness.
HOG, HOF, MBH_X, MBH_Y, BINS = 0, 8, 17, 25, 33
CELLS = 4
_MIN_FLOW_PX = 0.4
_CELL_PX, _BLOCK_PX = 16, 2  # cells are made of blocks, which quarters the integral image


@kernel
def _vote(magnitudes: Array, angles: Array, first_bin: int, least: float, blocks: Array) -> None:
    for y in range((blocks.shape[0] - 1) * _BLOCK_PX):
        for x in range((blocks.shape[1] - 1) * _BLOCK_PX):
            row, column, size = y // _BLOCK_PX + 1, x // _BLOCK_PX + 1, magnitudes[y, x]
            if size < least:
                blocks[row, column, first_bin + ORIENTATIONS] += 1
                continue
            lower = int(angles[y, x])
            upper_vote = size * (angles[y, x] - np.float32(lower))
            blocks[row, column, first_bin + lower % ORIENTATIONS] += size - upper_vote
            blocks[row, column, first_bin + (lower + 1) % ORIENTATIONS] += upper_vote


@kernel
def _integrate(blocks: Array) -> None:
    for y in range(1, len(blocks)):
        line, above = blocks[y].ravel(), blocks[y - 1].ravel()
        later = line[BINS:]
        for at in range(len(later)):
            later[at] += line[at]
        for at in range(len(line)):
            line[at] += above[at]


def integral_image(frame: Array, flow: Array) -> Array:
    blocks = np.zeros((*(side // _BLOCK_PX + 1 for side in frame.shape), BINS), np.float32)
    x, y = (np.ascontiguousarray(flow[..., component]) for component in (0, 1))
    _vote(*polar(x, y), HOF, _MIN_FLOW_PX, blocks)
    for first_bin, image in ((HOG, frame), (MBH_X, x), (MBH_Y, y)):
        _vote(*polar(*gradients(image)), first_bin, 0.0, blocks)
    _integrate(blocks)
    return blocks


@kernel
def add_patches(integral: Array, points: Array, sums: Array) -> None:
    """Add the 2x2 cells around each point to `sums` (points, 4, bins). Patches stay inside."""
    height, width = integral.shape[0] - 1, integral.shape[1] - 1
    down, across = min(_CELL_PX // _BLOCK_PX, height // 2), min(_CELL_PX // _BLOCK_PX, width // 2)
    for n in range(len(points)):
        left = min(max(round(points[n, 0] / _BLOCK_PX) - across, 0), width - 2 * across)
        top = min(max(round(points[n, 1] / _BLOCK_PX) - down, 0), height - 2 * down)
        for cell in range(CELLS):
            y, x = top + cell // 2 * down, left + cell % 2 * across
            a, b = integral[y, x], integral[y, x + across]
            c, d = integral[y + down, x], integral[y + down, x + across]
            target = sums[n, cell]
            for k in range(BINS):
                target[k] += (d[k] - b[k]) - (c[k] - a[k])
