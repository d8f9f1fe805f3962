"""Histograms in random space-time windows, from integral videos (Shi, Petriu and Laganière).

A window has a root at half the resolution, and 2x2x2 parts that overlap by half. Each of the nine
is 2x2x2 cells, so the parts' cells are the window's thirds. HOG, HOF, MBH, GBH, HOFM and HOG3D
differ only in what each pixel votes for.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise, product

import numpy as np

from actbench._utils.arrays import Array, Bytes
from actbench._utils.opencv import cv2
from actbench._utils.simd import kernel
from actbench.features.descriptors.base import ORIENTATIONS, Channel, Descriptor, gradients, polar

MAX_WINDOWS = 10_000
FLOWS_FOR_MAX_WINDOWS = 160
_MIN_SIDE_PX = 20
_MIN_FLOWS = 14
_SPATIAL_SCALES = 8
_TEMPORAL_SCALES = 2
_MAX_FLOWS_PER_SEGMENT = 64  # which bounds the integral videos
_CELLS = 8
_PARTS = 8

MAX_VOTE = 65535.0  # votes are uint16

_GBH_BLUR_PX = 1.0  # 2 px of the whole frame

_HOFM_SECTORS = 4
_HOFM_SPEEDS = 7  # the last is for all flow over _HOFM_MAX_PX
_HOFM_MIN_PX = 0.1
_HOFM_MAX_PX = 15

_GOLDEN = (1 + math.sqrt(5)) / 2
_CORNERS = [
    np.roll([0, a, b * _GOLDEN], turn) for turn, a, b in product(range(3), (1, -1), (1, -1))
]
NORMALS = (np.array(_CORNERS) / math.hypot(1, _GOLDEN)).astype(np.float32)  # (12, 3): x, y, t
_ADJACENT_COSINE = 1 / math.sqrt(5)  # between adjacent faces, so a normal has one bin
_SUB_BLOCK_PX = 3
_HOG3D_GAIN = 128


@dataclass(frozen=True)
class Histogram:
    """What the pixels of a window vote for."""

    votes: Callable[[Array], Array]
    """From a flow (h, w, 2) or two frames (h, w, 2), in float32, to uint16 (h, w, bins)."""
    bins: int
    of_flow: bool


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
    return Descriptor(describe, tuple(channels), not all(h.of_flow for h in histograms))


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


def orientation_votes(x: Array, y: Array, gain: float) -> Array:
    """Return uint16 (h, w, 8): each magnitude times `gain`, shared by the two nearest bins."""
    votes = np.zeros((*x.shape, ORIENTATIONS), np.uint16)
    _split_votes(*polar(x, y), float(gain), votes)
    return votes


@kernel
def _split_votes(magnitudes: Array, angles: Array, gain: float, votes: Array) -> None:
    for y in range(votes.shape[0]):
        for x in range(votes.shape[1]):
            lower = int(angles[y, x])
            vote = min(magnitudes[y, x] * gain, MAX_VOTE)
            upper_share = angles[y, x] - lower
            votes[y, x, lower % ORIENTATIONS] = int(vote * (1 - upper_share) + 0.5)
            votes[y, x, (lower + 1) % ORIENTATIONS] = int(vote * upper_share + 0.5)


def _hog_votes(frames: Array) -> Array:
    """Return the orientation votes of the first frame's gradient (Laptev et al., 2008)."""
    return orientation_votes(*gradients(frames[..., 0]), gain=128)


def _hof_votes(flow: Array) -> Array:
    """Return the orientation votes of the flow (Laptev et al., 2008)."""
    return orientation_votes(flow[..., 0], flow[..., 1], gain=1024)


def _mbh_votes(component: int, flow: Array) -> Array:
    """Return the orientation votes of the gradient of one component of the flow.

    These give motion boundary histograms (Dalal, Triggs and Schmid, 2006).
    """
    return orientation_votes(*gradients(flow[..., component]), gain=2048)


def _gbh_votes(frames: Array) -> Array:
    """Return the orientation votes of the change in the blurred gradient between two frames.

    These give gradient boundary histograms (Shi, Laganière and Petriu, 2015).
    """
    # All three steps are linear, so the difference can come first.
    change = cv2.GaussianBlur(frames[..., 1] - frames[..., 0], (0, 0), _GBH_BLUR_PX)
    return orientation_votes(*gradients(change), gain=256)


def _hofm_votes(flow: Array) -> Array:
    """Return one vote for each moving pixel, in the bin of its sector and speed.

    These give histograms of orientation and magnitude (Colque, Caetano and Schwartz, 2015).
    """
    magnitudes, angles = polar(flow[..., 0], flow[..., 1])
    fastest = _HOFM_SPEEDS - 1
    speeds = np.minimum(magnitudes * (fastest / _HOFM_MAX_PX), fastest).astype(np.intp)
    # The sectors are centred on right, down, left and up.
    sectors = (angles / 2 + 0.5).astype(np.intp) % _HOFM_SECTORS
    votes = np.zeros((*speeds.shape, _HOFM_SECTORS * _HOFM_SPEEDS), np.uint16)
    bins = sectors * _HOFM_SPEEDS + speeds
    counts = magnitudes >= _HOFM_MIN_PX
    np.put_along_axis(votes, bins[..., None], counts[..., None], axis=-1)
    return votes


def _hog3d_votes(frames: Array) -> Array:
    """Return the votes of the space-time gradient between two frames.

    The bins are a dodecahedron's faces (Kläser, Marszałek and Schmid, 2008).
    """
    first, second = cv2.split(cv2.blur(frames, (_SUB_BLOCK_PX, _SUB_BLOCK_PX)))
    votes = np.empty((*first.shape, len(NORMALS)), np.uint16)
    # The mean of the two frames, and half of a difference over 2 px.
    _project(*gradients((first + second) / 4), second - first, NORMALS, votes)
    return votes


@kernel
def _project(across: Array, down: Array, onward: Array, normals: Array, votes: Array) -> None:
    """Write each pixel's gradient to `votes`, shared among the faces that it points at."""
    shares = np.empty(len(normals), np.float32)
    for y in range(votes.shape[0]):
        for x in range(votes.shape[1]):
            a = across[y, x]
            b = down[y, x]
            c = onward[y, x]
            length = math.sqrt(a * a + b * b + c * c)
            energy = 1e-12
            for k in range(len(normals)):
                along = a * normals[k, 0] + b * normals[k, 1] + c * normals[k, 2]
                shares[k] = max(along - _ADJACENT_COSINE * length, 0)
                energy += shares[k] ** 2
            scale = _HOG3D_GAIN * length / math.sqrt(energy)
            for k in range(len(normals)):
                votes[y, x, k] = int(shares[k] * scale + 0.5)


_HOG = Histogram(_hog_votes, ORIENTATIONS, of_flow=False)
_HOF = Histogram(_hof_votes, ORIENTATIONS, of_flow=True)

DESCRIPTORS = {
    "hog": window_descriptor(_HOG),
    "hof": window_descriptor(_HOF),
    "hog-hof": window_descriptor(_HOG, _HOF, joined=True),
    "mbh": window_descriptor(
        Histogram(partial(_mbh_votes, 0), ORIENTATIONS, of_flow=True),
        Histogram(partial(_mbh_votes, 1), ORIENTATIONS, of_flow=True),
    ),
    "gbh": window_descriptor(Histogram(_gbh_votes, ORIENTATIONS, of_flow=False)),
    "hofm": window_descriptor(Histogram(_hofm_votes, _HOFM_SECTORS * _HOFM_SPEEDS, of_flow=True)),
    "hog3d": window_descriptor(Histogram(_hog3d_votes, len(NORMALS), of_flow=False)),
}
