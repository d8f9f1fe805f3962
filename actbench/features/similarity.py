"""Which videos look alike, from their signatures, in time that grows about linearly.

Descriptors are small whole numbers, so their products are exact in float32 and no processor's
rounding can move a link.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.fft import dctn
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2

COPY_THRESHOLD = 0.9  # the cosine of two videos' motions from which they are copies

_UNIT = 127  # the length of a descriptor's part
_LUMA_BINS = 4
_CHROMA_BINS = 7
_CHROMA_STEP = 8
_MIN_CHROMA_SPREAD = 1.0  # below it a frame is grey or tinted, and its colours tell nothing
_COLOUR_WEIGHT = 0.85
_LAYOUT_BONUS = 0.05  # layouts agree by chance less often than colours do
_LAYOUT_ROWS = 8
_LAYOUT_COLUMNS = 12
_BLUR_PX = 2.5
_MAX_CONTRAST = 20  # so that one bright actor does not outweigh the scene
_MIN_LAYOUT_NORM = 15.0  # so that the noise of a blank frame is not blown up
_MIN_MOTION_NORM = 10.0
_LEAF_SIZE = 1024
_TREES = 2

# The parts of a frame's descriptor. A mirror changes only the sign of the last.
_COLOUR = slice(0, _LUMA_BINS * _CHROMA_BINS**2)
_EVEN = slice(_COLOUR.stop, _COLOUR.stop + _LAYOUT_ROWS * _LAYOUT_COLUMNS // 2)
_ODD = slice(_EVEN.stop, None)
MIRROR_PROOF = slice(0, _EVEN.stop)


@dataclass(frozen=True)
class Links:
    """Pairs of videos by index, each with a similarity of up to about 1. A pair may be repeated."""

    first: Array
    second: Array
    similarity: Array

    def where(self, mask: Array) -> "Links":
        return Links(self.first[mask], self.second[mask], self.similarity[mask])


def quantised(vectors: Array, min_norm: float) -> Array:
    """Return int8 vectors of one length, except that those below `min_norm` stay shorter."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    scaled: Array = np.rint(_UNIT * vectors / np.maximum(norms, min_norm))
    return scaled.astype(np.int8)


def _soft_bins(positions: Array, count: int) -> Array:
    """Return (frames, count, pixels) weights that share each pixel between its nearest two bins."""
    centres = np.arange(count, dtype=np.float32)[:, None]
    distances = np.abs(positions.clip(0, count - 1)[:, None] - centres)
    weights: Array = np.maximum(1 - distances, 0)
    return weights


def _colours(pixels: Array) -> Array:
    """Return the square root of each frame's histogram, from (frames, pixels, 3) in YCrCb."""
    chroma = (pixels[..., 1:] - 128) / _CHROMA_STEP + _CHROMA_BINS // 2
    luma = _soft_bins(pixels[..., 0] * _LUMA_BINS / 256 - 0.5, _LUMA_BINS)
    red = _soft_bins(chroma[..., 0], _CHROMA_BINS)
    blue = _soft_bins(chroma[..., 1], _CHROMA_BINS)
    luma_and_red = (luma[:, :, None] * red[:, None]).reshape(len(pixels), -1, pixels.shape[1])
    histograms: Array = (luma_and_red @ blue.transpose(0, 2, 1)).reshape(len(pixels), -1)
    histograms[pixels[..., 1:].std(axis=1).max(axis=1) < _MIN_CHROMA_SPREAD] = 0
    return quantised(np.sqrt(histograms), min_norm=1)


def _layouts(luma: Array) -> Array:
    """Return each frame's coarse edges: its low frequencies, the even columns before the odd."""
    edges = np.stack([frame - cv2.GaussianBlur(frame, (0, 0), _BLUR_PX) for frame in luma])
    edges = _MAX_CONTRAST * np.tanh(edges / _MAX_CONTRAST)
    spectra = dctn(edges, axes=(1, 2), norm="ortho")[:, :_LAYOUT_ROWS, :_LAYOUT_COLUMNS]
    spectra *= np.sqrt(np.hypot(*np.mgrid[:_LAYOUT_ROWS, :_LAYOUT_COLUMNS]))
    halves = [spectra[..., start::2].reshape(len(luma), -1) for start in (0, 1)]
    return quantised(np.hstack(halves), _MIN_LAYOUT_NORM)


def _as_ycrcb(signature: Array) -> Array:
    stacked = cv2.cvtColor(np.vstack(list(signature)), cv2.COLOR_RGB2YCrCb)
    return stacked.reshape(signature.shape).astype(np.float32)


def describe_scenes(signature: Array) -> Array:
    """Return int8 (frames, 292): the colours and the layout of each frame of a signature."""
    frames = _as_ycrcb(signature)
    return np.hstack([_colours(frames.reshape(len(frames), -1, 3)), _layouts(frames[..., 0])])


def describe_motion(signature: Array) -> Array:
    """Return int8 (1, 480): how a signature's frames differ from their mean.

    What stands still drops out, so this tells copies from other clips of one fixed camera.
    """
    luma = _as_ycrcb(signature)[..., 0]
    spectra = dctn(luma - luma.mean(axis=0), axes=(1, 2), norm="ortho")
    coarse = spectra[:, :_LAYOUT_ROWS, :_LAYOUT_COLUMNS]
    return quantised(coarse.reshape(1, -1), _MIN_MOTION_NORM)


def cosines(rows: Array, columns: Array) -> Array:
    """Return the cosine of each two descriptors, which are given as float32."""
    products: Array = rows @ columns.T
    products /= _UNIT**2
    return products


def scene_similarity(rows: Array, columns: Array) -> Array:
    """Return how alike each two frames are: by layout, mirrored or not, or with their colours."""
    even, odd, colour = (cosines(rows[:, p], columns[:, p]) for p in (_EVEN, _ODD, _COLOUR))
    layout = even + np.abs(odd)
    blend = _COLOUR_WEIGHT * colour + (1 - _COLOUR_WEIGHT) * layout
    similarity: Array = np.maximum(layout + _LAYOUT_BONUS, blend)
    return similarity


def _leaves(
    points: Array, members: Array, size: int, random: np.random.Generator
) -> Iterator[Array]:
    """Yield the leaves of a random projection tree, in which near points tend to stay together."""
    if len(members) <= size:
        yield members
        return
    start, end = points[random.choice(members, 2, replace=False)].astype(np.float32)
    blocks = np.array_split(members, len(members) // size)
    heights = np.concatenate([points[block].astype(np.float32) @ (end - start) for block in blocks])
    for half in np.array_split(members[np.argsort(heights, kind="stable")], 2):
        yield from _leaves(points, half, size, random)


def neighbourhoods(points: Array, labels: Array, size: int = _LEAF_SIZE) -> Iterator[Array]:
    """Yield the sets of points to compare: from all classes, and again within each class."""
    random = np.random.default_rng(0)
    searches = [np.arange(len(points))]
    if len(points) > size:
        by_label = np.argsort(labels, kind="stable")
        searches += np.split(by_label, np.flatnonzero(np.diff(labels[by_label])) + 1)
    for members in searches:
        for _ in range(_TREES if len(members) > size else 1):
            yield from _leaves(points, members, size, random)


def _find_links(
    descriptors: Array,
    labels: Array,
    similarity_of: Callable[[Array, Array], Array],
    searched: slice,
    threshold: float,
) -> Links:
    """Return links between (videos, rows, width) descriptors. Trees see the `searched` columns."""
    rows_per_video = descriptors.shape[1]
    points = descriptors.reshape(-1, descriptors.shape[2])
    found = []
    for members in neighbourhoods(points[:, searched], labels.repeat(rows_per_video)):
        videos = members // rows_per_video
        nearby = points[members].astype(np.float32)
        similarity = similarity_of(nearby, nearby)
        rows, columns = np.nonzero((similarity >= threshold) & (videos[:, None] < videos))
        # A spanning forest joins the same videos at every threshold, with far fewer links.
        places = rows.astype(np.int32), columns.astype(np.int32)  # older SciPy takes no int64
        graph = csr_array((-similarity[places], places), shape=similarity.shape)
        forest = minimum_spanning_tree(graph).tocoo()
        found.append((videos[forest.row], videos[forest.col], -forest.data))
    return Links(*map(np.concatenate, zip(*found, strict=True)))


def link_scenes(descriptors: Array, labels: Array, threshold: float) -> Links:
    """Return links between videos that have a frame alike, from `describe_scenes` of each.

    Past about 200 videos the search is approximate. Labels only say where to look harder.
    """
    return _find_links(descriptors, labels, scene_similarity, MIRROR_PROOF, threshold)


def link_copies(descriptors: Array, labels: Array, threshold: float) -> Links:
    """Return links between videos that move alike throughout, from `describe_motion` of each."""
    return _find_links(descriptors, labels, cosines, slice(None), threshold)
