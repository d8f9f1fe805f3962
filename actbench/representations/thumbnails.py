"""Tiny frames: the CSP paper's, with the directions of their flow, and a video's signature.

A signature is what a video's copies and its scene are recognised by.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.errors import VideoError
from actbench.flow.presets import Farneback
from actbench.flow.solvers import FarnebackSolver
from actbench.representations.base import ItemWise, Job, Representation
from actbench.representations.frames import ColourFrames, GreyFrames

_DIRECTION_BINS = 8

# Of a signature.
FRAMES = 5
HEIGHT = 24
WIDTH = 32
_MINIATURE_SIZE_PX = (64, 48)
_DECODED_SHORT_SIDE_PX = 120
_MAX_HELD_FRAMES = 128
_BLACK_LEVEL = 24


@dataclass(frozen=True)
class Thumbnails(ItemWise):
    """Each grey frame as uint8 (size_px, size_px), whatever its shape."""

    name = "thumbnails"
    size_px: int

    @classmethod
    def at(cls, size_px: int) -> "Thumbnails":
        """Return the thumbnails of a video's grey frames at that size."""
        return cls(GreyFrames(), size_px)

    def convert(self, item: Array) -> Array:
        return cv2.resize(item, (self.size_px, self.size_px), interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class Directions(Representation):
    """A histogram of Farnebäck flow directions for each pair of frames, as float32 (8,)."""

    name = "directions"
    frames: Thumbnails | GreyFrames
    preset: Farneback = Farneback()  # noqa: RUF009

    @property
    def source(self) -> Representation:
        return self.frames

    def length(self, frames: int) -> int:
        return frames - 1

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        solver = FarnebackSolver(self.preset)
        for pair in pairwise(items):
            flow = np.empty((1, *pair[0].shape, 2), np.float32)
            solver.solve(np.stack(pair), flow)
            yield direction_histogram(flow)


def direction_histogram(flow: Array) -> Array:
    """Return the total magnitude in each sector, clockwise on the screen from rightwards."""
    x = flow[..., 0].ravel()
    y = flow[..., 1].ravel()
    sectors = (
        np.rint(np.arctan2(y, x) * (_DIRECTION_BINS / (2 * np.pi))).astype(int) % _DIRECTION_BINS
    )
    return np.bincount(sectors, np.hypot(x, y), _DIRECTION_BINS).astype(np.float32)


def pool_over_time(histograms: Array, segments: int) -> Array:
    """Return histograms (time, bins) summed over equal spans of time, as one vector.

    It adds up to 1 unless nothing moves. A flow that straddles two spans is shared, so a short
    clip leaves none empty.
    """
    edges = np.linspace(0, len(histograms), segments + 1)
    starts = np.arange(len(histograms))
    overlaps = np.diff(np.clip(edges[:, None] - starts, 0, 1), axis=0)
    joined = (overlaps @ histograms).ravel()
    return np.asarray(joined / (joined.sum() or 1))


def _spread_evenly(frames: Iterator[Array]) -> list[Array]:
    """Return the middle frame of each of FRAMES equal parts, without knowing the length."""
    held: list[Array] = []
    stride = 1
    for number, frame in enumerate(frames):
        if number % stride == 0:
            held.append(frame)
        if len(held) == _MAX_HELD_FRAMES:
            held = held[::2]
            stride *= 2
    if not held:
        return []
    return [held[(2 * part + 1) * len(held) // (2 * FRAMES)] for part in range(FRAMES)]


def _lit_span(brightness: Array) -> slice:
    """Return the rows or columns between the black bars, or all if the picture itself is dark."""
    lit = np.flatnonzero(brightness > _BLACK_LEVEL)
    if len(lit) < len(brightness) / 4:
        return slice(None)
    return slice(lit[0], lit[-1] + 1)


def _lit_box(brightest: Array) -> tuple[slice, slice]:
    return _lit_span(brightest.mean(axis=1)), _lit_span(brightest.mean(axis=0))


def without_bars(miniatures: Array) -> Array:
    """Return a clip's miniatures at the same size, with any black bars cut off."""
    box = _lit_box(miniatures.max(axis=0))
    return np.stack([cv2.resize(frame[box], _MINIATURE_SIZE_PX) for frame in miniatures])


def make_signature(frames: Iterator[Array]) -> list[Array]:
    """Return FRAMES evenly spread RGB frames, without black bars, as uint8 (HEIGHT, WIDTH, 3)."""
    chosen = _spread_evenly(frames)
    if not chosen:
        return []
    rows, columns = _lit_box(np.max(chosen, axis=0).max(axis=-1))
    return [
        cv2.resize(frame[rows, columns], (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
        for frame in chosen
    ]


@dataclass(frozen=True)
class Signature(Representation):
    """uint8 (24, 32, 3), RGB, for each of 5 frames, whatever the video's size, shape or length."""

    name = "signature"
    frames: ColourFrames = field(default_factory=lambda: ColourFrames(_DECODED_SHORT_SIDE_PX))

    @property
    def source(self) -> Representation:
        return self.frames

    def effort(self, frames: int) -> int:
        return frames

    def length(self, frames: int) -> int:
        return FRAMES

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        signature = make_signature(items)
        if not signature:
            raise VideoError(job.path, "it has no frames")
        yield from signature


@dataclass(frozen=True)
class Miniatures(ItemWise):
    """uint8 (48, 64), grey, for every frame, whatever the video's size or shape."""

    name = "miniatures"
    of: Representation = field(default_factory=lambda: GreyFrames(_DECODED_SHORT_SIDE_PX))

    def convert(self, item: Array) -> Array:
        return cv2.resize(item, _MINIATURE_SIZE_PX, interpolation=cv2.INTER_AREA)
