"""Tiny frames: the CSP paper's, with the directions of their flow, and a video's signature.

A signature is what a video's copies and its scene are recognised by.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.errors import VideoError
from actbench.flow.presets import Farneback
from actbench.flow.solvers import FarnebackSolver
from actbench.representations.base import ItemWise, Job, Representation
from actbench.representations.frames import ColourFrames, GreyFrames
from actbench.video.clip import ClipSpec, FrameRequest

_DIRECTION_BINS = 8

# Of a signature.
FRAMES = 5
HEIGHT = 24
WIDTH = 32
_MINIATURE_SIZE_PX = (64, 48)
_DECODED_SHORT_SIDE_PX = 120
_GRID_FRAMES = 128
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
    is_frame_wise = True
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


def signature_frames(length: int) -> list[int]:
    """Return the numbers of a clip's frames that are at the middle of FRAMES equal parts."""
    # A long clip's lie on a coarser grid, as those of the signatures that are stored do.
    stride = 1
    while math.ceil(length / stride) >= _GRID_FRAMES:
        stride *= 2
    count = math.ceil(length / stride)
    return [stride * ((2 * part + 1) * count // (2 * FRAMES)) for part in range(FRAMES)]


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


def make_signature(chosen: Sequence[Array]) -> list[Array]:
    """Return a clip's `signature_frames` without black bars, as uint8 (HEIGHT, WIDTH, 3)."""
    rows, columns = _lit_box(np.max(chosen, axis=0).max(axis=-1))
    return [
        cv2.resize(frame[rows, columns], (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
        for frame in chosen
    ]


@dataclass(frozen=True)
class Signature(Representation):
    """uint8 (24, 32, 3), RGB, for each of 5 frames, whatever the video's size, shape or length."""

    name = "signature"
    trial_frames = 0
    frames: ColourFrames = field(default_factory=lambda: ColourFrames(_DECODED_SHORT_SIDE_PX))

    @property
    def source(self) -> Representation:
        return self.frames

    def effort(self, frames: int) -> int:
        return frames

    def length(self, frames: int) -> int:
        return FRAMES

    def _request(self, spec: ClipSpec, length: int, is_counted: bool) -> FrameRequest:
        only = tuple(sorted(set(signature_frames(length))))
        size_px = self.frames.short_side_px
        return FrameRequest(spec, False, size_px, only, length if is_counted else None)

    def frame_request(self, job: Job) -> FrameRequest:
        real_frames = replace(job.reading, fps=None, source_fps=None)  # none is interpolated
        if job.frames and real_frames == job.reading:
            return self._request(real_frames, job.frames, is_counted=True)
        return self._request(real_frames, job.expected_frames(real_frames), is_counted=False)

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        request = self.frame_request(job)
        frames, length = job.read_all(request)
        numbers = signature_frames(request.length or length)
        if length and set(numbers) != set(request.only or ()):  # its packets promised more
            request = self._request(request.spec, length, is_counted=True)
            frames, _ = job.read_all(request)
        by_number = dict(zip(request.only or (), frames, strict=False))
        if not by_number.keys() >= set(numbers):
            raise VideoError(job.path, "it has too few frames")
        yield from make_signature([by_number[number] for number in numbers])


@dataclass(frozen=True)
class Miniatures(ItemWise):
    """uint8 (48, 64), grey, for every frame, whatever the video's size or shape."""

    name = "miniatures"
    of: Representation = field(default_factory=lambda: GreyFrames(_DECODED_SHORT_SIDE_PX))

    def convert(self, item: Array) -> Array:
        return cv2.resize(item, _MINIATURE_SIZE_PX, interpolation=cv2.INTER_AREA)
