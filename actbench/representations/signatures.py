"""Tiny frames of a video, by which its copies and its scene are recognised."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.errors import VideoError
from actbench.representations.base import ItemWise, Job, Representation
from actbench.representations.frames import ColourFrames, GreyFrames

FRAMES = 5
HEIGHT = 24
WIDTH = 32
_MINIATURE_SIZE_PX = (64, 48)
_DECODED_SHORT_SIDE_PX = 120
_MAX_HELD_FRAMES = 128
_BLACK_LEVEL = 24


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

    version = 1
    frames: ColourFrames = field(default_factory=lambda: ColourFrames(_DECODED_SHORT_SIDE_PX))

    @property
    def name(self) -> str:
        return "signature"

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

    version = 1
    of: Representation = field(default_factory=lambda: GreyFrames(_DECODED_SHORT_SIDE_PX))

    @property
    def name(self) -> str:
        return "miniatures"

    def convert(self, item: Array) -> Array:
        return cv2.resize(item, _MINIATURE_SIZE_PX, interpolation=cv2.INTER_AREA)
