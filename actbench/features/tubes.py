"""The histograms in a 32x32 patch around each tracked point, from one integral image a frame."""

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.simd import kernel
from actbench.features.votes import ORIENTATIONS, gradients, polar

# The first bin of HOG, HOF, and MBH in x and in y. HOF has a ninth, for stillness.
HOG = 0
HOF = 8
MBH_X = 17
MBH_Y = 25
BINS = 33
CELLS = 4
_MIN_FLOW_PX = 0.4
_CELL_PX = 16
_BLOCK_PX = 2  # cells are made of blocks, which quarters the integral image


@kernel
def _vote(magnitudes: Array, angles: Array, first_bin: int, min_size: float, blocks: Array) -> None:
    """Add each pixel's vector to its block's histogram. One under `min_size` counts as still."""
    for y in range((blocks.shape[0] - 1) * _BLOCK_PX):
        for x in range((blocks.shape[1] - 1) * _BLOCK_PX):
            row = y // _BLOCK_PX + 1
            column = x // _BLOCK_PX + 1
            size = magnitudes[y, x]
            if size < min_size:
                blocks[row, column, first_bin + ORIENTATIONS] += 1
                continue
            lower = int(angles[y, x])
            upper_vote = size * (angles[y, x] - np.float32(lower))
            blocks[row, column, first_bin + lower % ORIENTATIONS] += size - upper_vote
            blocks[row, column, first_bin + (lower + 1) % ORIENTATIONS] += upper_vote


@kernel
def _integrate(blocks: Array) -> None:
    """Turn the blocks' histograms into their integral image, in place."""
    for y in range(1, len(blocks)):
        line = blocks[y].ravel()
        above = blocks[y - 1].ravel()
        later = line[BINS:]
        for at in range(len(later)):
            later[at] += line[at]
        for at in range(len(line)):
            line[at] += above[at]


def integral_image(frame: Array, flow: Array) -> Array:
    """Return the integral image (rows + 1, columns + 1, BINS) of all four histograms."""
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
    height = integral.shape[0] - 1
    width = integral.shape[1] - 1
    down = min(_CELL_PX // _BLOCK_PX, height // 2)
    across = min(_CELL_PX // _BLOCK_PX, width // 2)
    for n in range(len(points)):
        left = min(max(round(points[n, 0] / _BLOCK_PX) - across, 0), width - 2 * across)
        top = min(max(round(points[n, 1] / _BLOCK_PX) - down, 0), height - 2 * down)
        for cell in range(CELLS):
            y = top + cell // 2 * down
            x = left + cell % 2 * across
            a = integral[y, x]
            b = integral[y, x + across]
            c = integral[y + down, x]
            d = integral[y + down, x + across]
            target = sums[n, cell]
            for k in range(BINS):
                target[k] += (d[k] - b[k]) - (c[k] - a[k])
