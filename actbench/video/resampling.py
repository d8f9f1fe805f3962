"""Brings frames to another rate, so that the same motion gives the same flow.

A frame that falls between two real ones is made by moving both along their optical flow.
Repeating a frame would give zero flow, and blending two in place would give a ghost.
"""

from collections.abc import Callable, Iterator

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.video.pictures import to_grey
from actbench.video.timing import MICROSECONDS

Picture = Callable[[], Array]  # converts a frame to RGB when it is first needed

_SAME_TIME_US = 1000  # many containers round times to milliseconds
_MAX_MOVING_GAP_US = 2 * MICROSECONDS  # a frame that is shown for longer is a still picture
_MIN_FLOW_SIDE_PX = 64  # OpenCV's DIS needs room for its pyramid
_MAX_FINE_SIDE_PX = 128  # in a larger frame, flow at half the size is as good


def _flow(source: Array, target: Array) -> Array:
    """Return the flow (h, w, 2) from one RGB picture to another."""
    height, width = source.shape[:2]
    padding = (0, max(_MIN_FLOW_SIDE_PX - height, 0)), (0, max(_MIN_FLOW_SIDE_PX - width, 0))
    first, second = (np.pad(to_grey(each), padding, "edge") for each in (source, target))
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    solver.setFinestScale(0 if min(height, width) <= _MAX_FINE_SIDE_PX else 1)
    return np.asarray(solver.calc(first, second, None))[:height, :width]  # type: ignore[call-overload]


class _Interpolator:
    """Makes frames between two, with the flow of Jiang et al. (Super SloMo, 2018, equation 4)."""

    def __init__(self, before: Array, after: Array) -> None:
        self._before = before
        self._after = after
        self._forward = _flow(before, after)
        self._backward = _flow(after, before)
        rows, columns = np.indices(before.shape[:2], np.float32)
        self._grid = np.dstack([columns, rows])

    def at(self, t: float) -> Array:
        """Return the frame at a share `t` of the way from the first to the second."""
        to_before = t * t * self._backward - (1 - t) * t * self._forward
        to_after = (1 - t) ** 2 * self._forward - (1 - t) * t * self._backward
        before = self._warp(self._before, to_before)
        after = self._warp(self._after, to_after)
        return cv2.addWeighted(before, 1 - t, after, t, 0)

    def _warp(self, picture: Array, flow: Array) -> Array:
        x, y = cv2.split(self._grid + flow)
        return cv2.remap(picture, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


class Resampler:
    """Takes a clip's frames one by one, and gives those at a steady rate from its first on."""

    def __init__(self, fps: float) -> None:
        self._interval_us = MICROSECONDS / fps
        self._start_us = 0
        self._given = 0
        self._last: tuple[int, Picture] | None = None

    def push(self, time_us: int, picture: Picture) -> Iterator[Array]:
        """Yield the frames that are due up to the time of this one."""
        if self._last is None:
            self._start_us = time_us
        last_us, last_picture = self._last or (time_us, picture)
        self._last = time_us, picture
        gap_us = time_us - last_us
        interpolator = None
        while (due_us := self._start_us + self._given * self._interval_us) <= (
            time_us + _SAME_TIME_US
        ):
            self._given += 1
            if due_us >= time_us - _SAME_TIME_US:
                yield picture()
            elif gap_us > _MAX_MOVING_GAP_US:
                yield last_picture()
            else:
                interpolator = interpolator or _Interpolator(last_picture(), picture())
                yield interpolator.at((due_us - last_us) / gap_us)
