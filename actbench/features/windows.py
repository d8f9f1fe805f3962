"""Histograms in random space-time windows, from integral videos (Shi, Petriu and Laganière).

A window has a root at half the resolution, and 2x2x2 parts that overlap by half. Each of the nine
is 2x2x2 cells, so the parts' cells are the window's thirds.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, product

import numpy as np

from actbench._utils.arrays import Array, Bytes
from actbench._utils.opencv import cv2
from actbench._utils.simd import kernel
from actbench.features.descriptors import Channel, Descriptor

MAX_WINDOWS = 10_000
FLOWS_FOR_MAX_WINDOWS = 160
_MIN_SIDE_PX = 20
_MIN_FLOWS = 14
_SPATIAL_SCALES = 8
_TEMPORAL_SCALES = 2
_MAX_FLOWS_PER_SEGMENT = 64  # which bounds the integral videos
_CELLS = 8
_PARTS = 8


@dataclass(frozen=True)
class Histogram:
    """What the pixels of a window vote for."""

    votes: Callable[[Array], Array]
    """From a flow (h, w, 2) or two frames (h, w, 2), in float32, to uint16 (h, w, bins)."""
    bins: int
    of_flow: bool


@kernel
def _accumulate(votes: Array, before: Array, after: Array) -> None:
    """Write the next frame of an integral video. Sums wrap, which differences undo exactly."""
    height, width, bins = votes.shape
    row = np.zeros((width + 1) * bins, np.uint32)
    above = np.zeros((width + 1) * bins, np.uint32)
    after[0] = 0
    later = row[bins:]
    for y in range(height):
        line = votes[y].ravel()
        old = before[y + 1].ravel()
        new = after[y + 1].ravel()
        for at in range(len(later)):
            later[at] = row[at] + line[at]
        for at in range(len(row)):
            above[at] += row[at]
            new[at] = old[at] + above[at]


@kernel
def _blocks(integral: Array, edges: Array, out: Array) -> None:
    """Write to `out` each 2x2x2 block of cells, scaled to unit length.

    The cells lie between `edges` (windows, 3, cells + 1).
    """
    side = edges.shape[2] - 1
    bins = integral.shape[3]
    sums = np.empty((side + 1, side + 1, side + 1, bins), np.uint32)
    flat = sums.ravel()
    block = np.empty(_CELLS * bins, np.float32)
    gaps = np.empty_like(flat)  # apart from `flat`, or the compiler would not use vectors
    for window in range(len(edges)):
        times = edges[window, 0]
        rows = edges[window, 1]
        columns = edges[window, 2]
        for t in range(side + 1):
            for y in range(side + 1):
                for x in range(side + 1):
                    for k in range(bins):
                        sums[t, y, x, k] = integral[times[t], rows[y], columns[x], k]
        # Differences along each axis in turn leave every cell's sum at its first corner.
        for stride in (bins, bins * (side + 1), bins * (side + 1) ** 2):
            later = flat[stride:]
            for at in range(len(later)):
                gaps[at] = later[at] - flat[at]
            for at in range(len(later)):
                flat[at] = gaps[at]
        for part in range((side - 1) ** 3):
            t = part >> 2
            y = part >> 1 & 1
            x = part & 1
            for cell in range(_CELLS):
                ct = t + (cell >> 2)
                cy = y + (cell >> 1 & 1)
                cx = x + (cell & 1)
                for k in range(bins):
                    block[np.uint64(cell * bins + k)] = sums[ct, cy, cx, k]
            energy = np.float32(0)
            for value in block:
                energy += value * value
            scale = np.float32(255 / max(math.sqrt(energy), 1))
            first = part * len(block)
            for at in range(len(block)):
                out[window, np.uint64(first + at)] = np.uint8(block[at] * scale + np.float32(0.5))


def random_windows(shape: Sequence[int], count: int, seed: int) -> tuple[Array, Array]:
    """Return the first corners and the sizes, each (count, 3), of windows in a video's shape.

    All windows that fit are equally likely.
    """
    shapes = []
    for temporal, spatial in product(range(_TEMPORAL_SCALES), range(_SPATIAL_SCALES)):
        side = _MIN_SIDE_PX * 2 ** (spatial / 2)
        shapes.append((_MIN_FLOWS * 2 ** (temporal / 2), side, side))
    sizes = np.rint(shapes).astype(int)
    limits = np.maximum(shape, sizes[0])  # a smaller video gets the smallest window, cut to fit
    sizes = np.minimum(sizes[(sizes <= limits).all(axis=1)], shape)
    places = (shape - sizes + 1).prod(axis=1)
    rng = np.random.default_rng(seed)
    chosen = rng.choice(sizes, count, p=places / places.sum())
    return rng.integers(shape - chosen + 1), chosen


def _halved(item: Array) -> Array:
    """Return the frame or flow at half its size."""
    size = [max(side // 2, 1) for side in item.shape[1::-1]]
    if item.ndim == 3 and not item.flags.c_contiguous:  # the cache holds flow as two planes
        return cv2.merge([_halved(plane) for plane in np.moveaxis(item, -1, 0)])
    return cv2.resize(item, size, interpolation=cv2.INTER_AREA)


def _describe_segment(
    histogram: Histogram, items: Sequence[Array], count: int, seed: int
) -> tuple[Bytes, Bytes]:
    """Return the roots and the parts of `count` random windows, from items at half size."""
    shape = (len(items), *items[0].shape[:2])
    found = []
    corners, sizes = random_windows(shape, count, seed)
    for cells, level in ((2, [_halved(item) for item in items]), (3, items)):
        height, width = level[0].shape[:2]
        integral = np.empty((len(level) + 1, height + 1, width + 1, histogram.bins), np.uint32)
        integral[0] = 0
        for t, item in enumerate(level):
            _accumulate(histogram.votes(item), integral[t], integral[t + 1])
        edges = corners[..., None] + sizes[..., None] * np.linspace(0, 1, cells + 1)
        edges *= np.divide((len(level), height, width), shape)[:, None]
        found.append(np.empty((count, (cells - 1) ** 3 * _CELLS * histogram.bins), np.uint8))
        _blocks(integral, np.rint(edges).astype(np.int64), found[-1])
    return found[0], found[1]


def window_descriptor(*histograms: Histogram, joined: bool = False) -> Descriptor:
    """Return the descriptor of those histograms in random windows.

    Each histogram has a channel of roots and one of parts, unless they are `joined`.
    """

    def describe(frames: Iterator[Array], flows: Iterator[Array], steps: int) -> Iterator[Bytes]:
        halves = (_halved(frame.astype(np.float32)) for frame in frames)
        # By `of_flow`: the flows, or each frame with the next.
        inputs = {True: map(_halved, flows), False: map(np.dstack, pairwise(halves))}
        edges = np.linspace(0, steps, math.ceil(steps / _MAX_FLOWS_PER_SEGMENT) + 1).astype(int)
        for start, stop in pairwise(edges.tolist()):
            count = max(MAX_WINDOWS * (stop - start) // max(steps, FLOWS_FOR_MAX_WINDOWS), 1)
            items = {
                of_flow: list(islice(inputs[of_flow], stop - start))
                for of_flow in {h.of_flow for h in histograms}
            }
            found = [_describe_segment(h, items[h.of_flow], count, start) for h in histograms]
            groups = zip(*found, strict=True) if joined else found
            yield np.hstack([columns for group in groups for columns in group])

    bins = [sum(h.bins for h in histograms)] if joined else [h.bins for h in histograms]
    channels = []
    for bin_count in bins:
        root_width = _CELLS * bin_count
        channels.append(Channel(width=root_width, reduced=root_width // 2))
        channels.append(Channel(width=_PARTS * root_width, reduced=root_width))
    return Descriptor(describe, tuple(channels))
