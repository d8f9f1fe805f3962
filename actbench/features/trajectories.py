"""Points on a grid, followed through the flow at several scales, and the tubes around them."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import tee

import numpy as np

from actbench._utils.arrays import Array, Bytes, nearest_indices
from actbench._utils.opencv import cv2
from actbench.features import tubes
from actbench.features.descriptors import Channel, Descriptor

STEPS, _SPANS = 15, 3
_SCALES, _MIN_SIDE_PX, _GRID_PX, _MIN_TEXTURE = 8, 32, 5, 0.001
_STILL_PX, _WILD_PX, _JUMP_PX, _JUMP_SHARE, _CAMERA_PX = math.sqrt(3), 50, 20, 0.7, 1
_HISTOGRAMS = (
    (tubes.HOG, tubes.HOF),
    (tubes.HOF, tubes.MBH_X),
    (tubes.MBH_X, tubes.MBH_Y),
    (tubes.MBH_Y, tubes.BINS),
)
_WIDTHS = (2 * STEPS, 96, 108, 192)  # shape, HOG, HOF and both MBH

WithoutCamera = Callable[[Iterator[Array], Iterator[Array]], Iterator[Array]]


@dataclass
class _Cohort:
    """The tracks that started on one frame."""

    points: Array  # (steps + 1, tracks, x and y)
    moves: Array  # (steps, tracks, x and y), without the camera's
    sums: Array  # (spans, tracks, cells, bins)
    inside: Array  # (tracks,)
    age: int = 0


def _plausible(points: Array, moves: Array, improved: bool) -> Array:
    """In pixels of the whole frame."""
    deviations, steps = points.std(axis=0), np.linalg.norm(np.diff(points, axis=0), axis=-1)
    longest = steps.max(axis=0)
    jumps = (longest > _JUMP_PX) & (longest > _JUMP_SHARE * steps.sum(axis=0))
    kept = (deviations >= _STILL_PX).any(axis=1) & (deviations <= _WILD_PX).all(axis=1) & ~jumps
    return np.asarray(kept & (np.linalg.norm(moves, axis=-1).max(axis=0) > _CAMERA_PX * improved))


def _as_bytes(moves: Array, sums: Array) -> Bytes:
    moves = moves[nearest_indices(len(moves), STEPS)]
    lengths = np.maximum(np.linalg.norm(moves, axis=-1).sum(axis=0), 1e-9)
    shape = (moves / lengths[:, None]).swapaxes(0, 1).reshape(-1, 2 * STEPS)
    columns = [(1 + np.sign(shape) * np.sqrt(np.abs(shape))) / 2]
    for first, end in _HISTOGRAMS:
        counts = np.maximum(sums[..., first:end], 0).swapaxes(0, 1)
        counts = counts.reshape(-1, _SPANS * tubes.CELLS * (end - first))
        columns.append(np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-2)))
    return np.asarray(np.rint(255 * np.hstack(columns)), np.uint8)


class _Scale:
    def __init__(self, shape: tuple[int, ...], factor: float, length: int) -> None:
        self.size, self.factor = (round(shape[1] / factor), round(shape[0] / factor)), factor
        self._length, self._cohorts = length, deque[_Cohort]()

    def start_tracks(self, frame: Array) -> None:
        """In the cells of the grid that have texture, and no track yet."""
        texture, middle = cv2.cornerMinEigenVal(frame, 3, ksize=3), _GRID_PX // 2
        free = texture[middle::_GRID_PX, middle::_GRID_PX] > _MIN_TEXTURE * texture.max() + 1e-9
        for cohort in self._cohorts:
            cells = (cohort.points[cohort.age, cohort.inside] + 0.5).astype(int) // _GRID_PX
            free[tuple(np.minimum(cells[:, ::-1], np.subtract(free.shape, 1)).T)] = False
        starts = np.argwhere(free)[:, ::-1] * _GRID_PX + middle
        points = np.empty((self._length + 1, len(starts), 2), np.float32)
        points[0] = starts
        sums = np.zeros((_SPANS, len(starts), tubes.CELLS, tubes.BINS), np.float32)
        self._cohorts.append(
            _Cohort(points, np.empty_like(points[1:]), sums, np.ones(len(starts), bool))
        )

    def step(self, frame: Array, flow: Array, remaining: Array) -> Iterator[Bytes]:
        """Yields the tracks that end here. `remaining` is `flow` itself if the camera stays in."""
        integral, last = tubes.integral_image(frame, remaining), np.subtract(self.size, 1)
        for cohort in self._cohorts:
            age, here = cohort.age, cohort.points[cohort.age]
            tubes.add_patches(integral, here, cohort.sums[age * _SPANS // self._length])
            x, y = (here + 0.5).astype(int).T
            there, cohort.moves[age] = here + flow[y, x], remaining[y, x]
            cohort.points[age + 1] = np.clip(there, 0, last)
            cohort.inside &= (cohort.points[age + 1] == there).all(axis=1)
            cohort.age += 1
        if self._cohorts[0].age == self._length:
            ended, factor = self._cohorts.popleft(), self.factor
            kept = ended.inside & _plausible(
                factor * ended.points, factor * ended.moves, remaining is not flow
            )
            yield _as_bytes(ended.moves[:, kept], ended.sums[:, kept])

    def shrunk(self, flow: Array) -> Array:
        return np.asarray(cv2.resize(flow, self.size) / np.float32(self.factor))


def _fitted(flow: Array, frame: Array) -> Array:
    """Median-filtered, and at the frame's size, which imported flow need not have."""
    flow = np.ascontiguousarray(flow)
    if flow.shape[:2] != frame.shape:
        stretch = np.divide(frame.shape, flow.shape[:2])[::-1].astype(np.float32)
        flow = cv2.resize(flow, frame.shape[::-1]) * stretch
    return cv2.merge([cv2.medianBlur(component, 5) for component in cv2.split(flow)])


def trajectory_descriptor(without_camera: WithoutCamera | None) -> Descriptor:
    def describe(frames: Iterator[Array], flows: Iterator[Array], steps: int) -> Iterator[Bytes]:
        frames, sized, *more_frames = tee(frames, 3 if without_camera else 2)
        flows, *more_flows = tee(map(_fitted, flows, sized), 2 if without_camera else 1)
        steadied = without_camera and without_camera(*more_frames, *more_flows)
        length, scales = min(STEPS, steps), list[_Scale]()  # a short clip gets short tracks
        for time, flow, grey in zip(range(steps), flows, frames, strict=False):
            frame: Array = grey.astype(np.float32)
            remaining = next(steadied) if steadied else None
            if not scales:
                factors = [2 ** (s / 2) for s in range(_SCALES)]
                fitting = [f for f in factors if f == 1 or min(frame.shape) / f >= _MIN_SIDE_PX]
                scales = [_Scale(frame.shape, factor, length) for factor in fitting]
            ended: list[Bytes] = []
            for scale in scales:
                frame, small = cv2.resize(frame, scale.size), scale.shrunk(flow)
                if time + length <= steps:
                    scale.start_tracks(frame)
                ended += scale.step(
                    frame, small, small if remaining is None else scale.shrunk(remaining)
                )
            if ended:
                yield np.concatenate(ended)

    return Descriptor(describe, tuple(Channel(width, width // 2) for width in _WIDTHS))
