"""Cuts any number of clips from one pass over a file, each at its own frame rate.

It goes by every frame's time, so ends are exact. Resampling must give the same motion the same
flow, so a frame that falls between two real ones is made by moving both along their optical flow.
Repeating a frame would give zero flow, and blending two in place would give a ghost.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.video.clip import (
    MAX_FRAMES,
    MICROSECONDS,
    SAME_TIME_US,
    ClipEnd,
    FrameRequest,
    to_milliseconds,
)
from actbench.video.transforms import LazyFrame, to_grey

_MAX_MOVING_GAP_US = 2 * MICROSECONDS  # a frame that is shown for longer is a still picture
_MIN_FLOW_SIDE_PX = 64  # OpenCV's DIS needs room for its pyramid
_MAX_FINE_SIDE_PX = 128  # in a larger frame, flow at half the size is as good


def cut(
    frames: Iterator[tuple[int, LazyFrame]], requests: Sequence[FrameRequest], are_decoded: bool
) -> Iterator[tuple[int, Array | ClipEnd]]:
    """Yield each request's frames and then its end, after its place in `requests`.

    A frame that nobody asks for is neither converted nor interpolated.

    Args:
        frames: Each with its time in microseconds. They are read no further than the last clip's
            end. All segments have one unit.
        are_decoded: False if a frame shows its damage only once it is converted.
    """
    clips = [_ClipCutter(number, request, are_decoded) for number, request in enumerate(requests)]
    waiting = deque(sorted(clips, key=lambda clip: clip.segment.start if clip.segment else -1))
    running: list[_ClipCutter] = []
    count = 0
    for index, (time_us, convert) in enumerate(frames):
        count += 1
        while waiting and waiting[0].has_begun(index, time_us):
            running.append(waiting.popleft())
        picture = _remembered(convert)
        for clip in list(running):
            has_ended = clip.has_ended(index, time_us)
            if not has_ended:
                for frame in clip.frames(index, time_us, picture):
                    yield clip.number, frame
            if has_ended or clip.is_served:
                running.remove(clip)
                yield clip.number, clip.end(count)
        if not waiting and not running:
            return
    for clip in (*running, *waiting):
        yield clip.number, clip.end(count)


def _remembered(convert: LazyFrame) -> LazyFrame:
    """Return a frame that is converted once to each form. `functools.cache` is slow to make."""
    forms: dict[tuple[int | None, bool], Array] = {}

    def picture(short_side_px: int | None, for_grey: bool) -> Array:
        if (short_side_px, for_grey) not in forms:
            forms[short_side_px, for_grey] = convert(short_side_px, for_grey)
        return forms[short_side_px, for_grey]

    return picture


class _ClipCutter:
    """One request, during the pass."""

    def __init__(self, number: int, request: FrameRequest, are_decoded: bool) -> None:
        self.number = number
        self.segment = request.spec.segment
        self._request = request
        self._only = None if request.only is None else frozenset(request.only)
        self._checks_each_frame = not are_decoded and not request.length
        self._resampler = _Resampler(request.spec.fps) if request.spec.fps else None
        self._count = 0
        self._stop = request.limit or MAX_FRAMES + 1
        if request.length and request.only:
            self._stop = min(self._stop, request.only[-1] + 1)

    def _position(self, index: int, time_us: int) -> int:
        assert self.segment
        return index if self.segment.unit == "frames" else to_milliseconds(time_us)

    def has_begun(self, index: int, time_us: int) -> bool:
        return not self.segment or self._position(index, time_us) >= self.segment.start

    def has_ended(self, index: int, time_us: int) -> bool:
        return self.segment is not None and self._position(index, time_us) >= self.segment.end

    @property
    def is_served(self) -> bool:
        """Whether it needs no more frames, though its clip may have more."""
        return self._count >= self._stop

    def frames(self, index: int, time_us: int, picture: LazyFrame) -> Iterator[Array]:
        """Yield what the file's next frame adds to the clip."""
        request = self._request
        if request.spec.source_fps:
            time_us = round(index * MICROSECONDS / request.spec.source_fps)
        # The first frame shows whether the file's colours can be converted.
        must_convert = self._checks_each_frame or not (self._count or request.length)
        if must_convert and self._only is not None:
            picture(None, False)
        for frame in self._resampler.push(time_us, picture) if self._resampler else [picture]:
            if self.is_served:
                return
            if self._only is None or self._count in self._only:
                rgb = frame(request.short_side_px, request.grey)
                yield to_grey(rgb) if request.grey else rgb
            self._count += 1

    def end(self, file_frames: int) -> ClipEnd:
        """Return its end, after that many of the file's frames."""
        fault = ""
        in_frames = self.segment if self.segment and self.segment.unit == "frames" else None
        if self._count > MAX_FRAMES:
            fault = f"at the dataset's rate it passes the limit of {MAX_FRAMES:,} frames"
        elif in_frames and in_frames.end > file_frames and not self.is_served:
            fault = f"it ends past the file's {file_frames:,} frames"
        return ClipEnd(self._count, fault)


class _Resampler:
    """Takes a clip's frames one by one, and gives those at a steady rate from its first on."""

    def __init__(self, fps: float) -> None:
        self._interval_us = MICROSECONDS / fps
        self._start_us = 0
        self._given = 0
        self._last: tuple[int, LazyFrame] | None = None

    def push(self, time_us: int, picture: LazyFrame) -> Iterator[LazyFrame]:
        """Yield the frames that are due up to the time of this one."""
        if self._last is None:
            self._start_us = time_us
        last_us, last_picture = self._last or (time_us, picture)
        self._last = time_us, picture
        gap_us = time_us - last_us
        between = None
        while (due_us := self._start_us + self._given * self._interval_us) <= (
            time_us + SAME_TIME_US
        ):
            self._given += 1
            if due_us >= time_us - SAME_TIME_US:
                yield picture
            elif gap_us > _MAX_MOVING_GAP_US:
                yield last_picture
            else:
                between = between or _between(last_picture, picture)
                yield partial(between, (due_us - last_us) / gap_us)


def _between(before: LazyFrame, after: LazyFrame) -> Callable[[float, int | None, bool], Array]:
    """Return the function that makes frames between two. It finds their flow on first use."""
    interpolator = cache(lambda *form: _Interpolator(before(*form), after(*form)))
    return lambda t, *form: interpolator(*form).at(t)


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
