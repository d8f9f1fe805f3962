"""The CSP paper's tiny grey frames, and histograms of the direction of flow between frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.flow.presets import Farneback
from actbench.flow.solvers import FarnebackSolver
from actbench.representations.base import ItemWise, Job, Representation
from actbench.representations.frames import GreyFrames

_DIRECTION_BINS = 8


@dataclass(frozen=True)
class Thumbnails(ItemWise):
    """Each grey frame as uint8 (size_px, size_px), whatever its shape."""

    version = 1
    size_px: int

    @classmethod
    def at(cls, size_px: int) -> "Thumbnails":
        """Return the thumbnails of a video's grey frames at that size."""
        return cls(GreyFrames(), size_px)

    @property
    def name(self) -> str:
        return "thumbnails"

    def convert(self, item: Array) -> Array:
        return cv2.resize(item, (self.size_px, self.size_px), interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class Directions(Representation):
    """A histogram of Farnebäck flow directions for each pair of frames, as float32 (8,)."""

    version = 1
    frames: Thumbnails | GreyFrames
    preset: Farneback = Farneback()  # noqa: RUF009

    @property
    def name(self) -> str:
        return "directions"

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
