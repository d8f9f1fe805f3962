"""Cuts any number of clips from one pass over a file, each at its own frame rate.

It never seeks, so ends are exact. Resampling must give the same motion the same flow, so a frame
that falls between two real ones is made by moving both along their optical flow. Repeating a frame
would give zero flow, and blending two in place would give a ghost.
"""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.video.clip import MAX_FRAMES, MICROSECONDS, ClipSpec, to_milliseconds
from actbench.video.transforms import LazyFrame, to_grey

_SAME_TIME_US = 1000  # many containers round times to milliseconds
_MAX_MOVING_GAP_US = 2 * MICROSECONDS  # a frame that is shown for longer is a still picture
_MIN_FLOW_SIDE_PX = 64  # OpenCV's DIS needs room for its pyramid
_MAX_FINE_SIDE_PX = 128  # in a larger frame, flow at half the size is as good


@dataclass(frozen=True)
class ClipEnd:
    """Follows a clip's last frame."""

    fault: str = ""  # if the clip is not whole


def cut(
    frames: Iterator[tuple[int, LazyFrame]],
    specs: Sequence[ClipSpec],
    only: Collection[int] | None = None,
) -> Iterator[tuple[int, Array | ClipEnd]]:
    """Yield each clip's frames and then its end, after the clip's place in `specs`.

    `frames` gives each frame's time in microseconds. It is read no further than the last clip's
    end, and a frame that is in no clip is never converted. All segments have one unit. `only`
    gives the numbers, within a clip, of the frames to yield.
    """
    clips = [_ClipCutter(number, spec, only) for number, spec in enumerate(specs)]
    waiting = deque(sorted(clips, key=lambda clip: clip.segment.start if clip.segment else -1))
    running: list[_ClipCutter] = []
    count = 0
    for index, (time_us, convert) in enumerate(frames):
        count += 1
        picture = cache(convert)
        while waiting and waiting[0].has_begun(index, time_us):
            running.append(waiting.popleft())
        for clip in list(running):
            if clip.has_ended(index, time_us):
                running.remove(clip)
                yield clip.number, clip.end(count)
            else:
                for frame in clip.frames(index, time_us, picture):
                    yield clip.number, frame
        if not waiting and not running:
            return
    for clip in (*running, *waiting):
        yield clip.number, clip.end(count)


class _ClipCutter:
    """One clip, during the pass."""

    def __init__(self, number: int, spec: ClipSpec, only: Collection[int] | None) -> None:
        self.number = number
        self._only = None if only is None else frozenset(only)
        self.segment = spec.segment
        self.count = 0
        self._resampler = _Resampler(spec.fps) if spec.fps else None
        self._source_fps = spec.source_fps

    def _position(self, index: int, time_us: int) -> int:
        assert self.segment
        return index if self.segment.unit == "frames" else to_milliseconds(time_us)

    def has_begun(self, index: int, time_us: int) -> bool:
        return not self.segment or self._position(index, time_us) >= self.segment.start

    def has_ended(self, index: int, time_us: int) -> bool:
        if self.count > MAX_FRAMES:
            return True
        return self.segment is not None and self._position(index, time_us) >= self.segment.end

    def frames(self, index: int, time_us: int, picture: LazyFrame) -> Iterator[Array]:
        """Yield what the file's next frame adds to the clip."""
        if self._source_fps:
            time_us = round(index * MICROSECONDS / self._source_fps)
        for frame in self._resampler.push(time_us, picture) if self._resampler else [None]:
            self.count += 1
            if self.count > MAX_FRAMES:
                return
            if self._only is None or self.count - 1 in self._only:
                yield picture() if frame is None else frame

    def end(self, file_frames: int) -> ClipEnd:
        """Return its end, after that many of the file's frames."""
        if self.count > MAX_FRAMES:
            return ClipEnd(f"at the dataset's rate it passes the limit of {MAX_FRAMES:,} frames")
        if self.segment and self.segment.unit == "frames" and self.segment.end > file_frames:
            return ClipEnd(f"it ends past the file's {file_frames:,} frames")
        return ClipEnd()


class _Resampler:
    """Takes a clip's frames one by one, and gives those at a steady rate from its first on."""

    def __init__(self, fps: float) -> None:
        self._interval_us = MICROSECONDS / fps
        self._start_us = 0
        self._given = 0
        self._last: tuple[int, LazyFrame] | None = None

    def push(self, time_us: int, picture: LazyFrame) -> Iterator[Array]:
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


def _flow(source: Array, target: Array) -> Array:
    """Return the flow (h, w, 2) from one RGB picture to another."""
    height, width = source.shape[:2]
    padding = (0, max(_MIN_FLOW_SIDE_PX - height, 0)), (0, max(_MIN_FLOW_SIDE_PX - width, 0))
    first, second = (np.pad(to_grey(rgb), padding, "edge") for rgb in (source, target))
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    solver.setFinestScale(0 if min(height, width) <= _MAX_FINE_SIDE_PX else 1)
    return np.asarray(solver.calc(first, second, None))[:height, :width]  # type: ignore[call-overload]
