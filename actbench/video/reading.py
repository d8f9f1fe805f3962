"""A file's frames, inside the worker process."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from actbench._utils.arrays import MAX_SIDE_PX, Array
from actbench._utils.opencv import cv2
from actbench.errors import VideoError
from actbench.video.containers import check_container, ends_in_zeros

MAX_FRAMES = 1_000_000
MIN_SIDE_PX = 8
MAX_ASPECT = 8  # frames are shrunk by their short side
_DECORD_BYTES = 500_000_000  # of RGB frames: more than UCF101's longest video
_HIGHEST_REAL_RATE = 500
_GRABS_PAST_A_FAILURE = 300
_MAX_PADDING = 2


class Reading:
    """decord's frames, in order, for as long as OpenCV finds one too.

    decord pads some files with copies of their last frame, and OpenCV does not. OpenCV's own frames
    serve for what decord misreads: a browser's recording, a rare container, or a narrow frame,
    whose rows' padding it returns as more channels. They also serve for large and long videos,
    since on a busy machine decord can queue up the whole file.
    """

    def __init__(self, path: Path, short_side_px: int | None) -> None:
        import decord

        self._path, common = path, check_container(path)
        self._capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        if not self._capture.isOpened():
            raise VideoError(path, "it is not a video that FFmpeg can read")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self._size = self._checked_size(short_side_px)
        self.count = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        # Some containers only guess their count, and a browser's clock passes for its frame rate.
        if common and self._capture.get(cv2.CAP_PROP_FPS) <= _HIGHEST_REAL_RATE:
            self._check_length(self.count)
        self._reader: Any = None
        if (
            common
            and not self._size
            and 0 < 3 * math.prod(self._sides) * self.count <= _DECORD_BYTES
        ):
            with suppress(decord.DECORDError):
                self._reader = decord.VideoReader(str(path), num_threads=1)
                self.count = len(self._reader)

    @property
    def _sides(self) -> list[float]:
        return [self._capture.get(p) for p in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)]

    def _checked_size(self, short_side_px: int | None) -> tuple[int, ...]:
        """The width and height to shrink to, if any."""
        short, long = sorted(sides := self._sides)
        if not MIN_SIDE_PX <= short <= long <= min(MAX_SIDE_PX, MAX_ASPECT * max(short, 256)):
            raise VideoError(
                self._path,
                f"it is {sides[0]:.0f}x{sides[1]:.0f}, and the limits are {MIN_SIDE_PX} to"
                f" {MAX_SIDE_PX} px a side and a shape of {MAX_ASPECT} to 1",
            )
        if not short_side_px or short <= short_side_px:
            return ()
        return tuple(round(side * (short_side_px / short)) for side in sides)

    def _check_length(self, count: int) -> None:
        if count > MAX_FRAMES:
            raise VideoError(self._path, f"it passes the limit of {MAX_FRAMES:,} frames")

    def _next(self) -> Array:
        import decord

        if self._reader is not None:
            with suppress(decord.DECORDError, StopIteration):
                if (frame := np.asarray(self._reader.next().asnumpy())).shape[2] == 3:
                    return frame
            self._reader = None
        frame = self._capture.retrieve()[1]
        if self._size:
            frame = cv2.resize(frame, self._size, interpolation=cv2.INTER_AREA)
        return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    def frames(self, grey: bool) -> Iterator[Array]:
        done = 0
        while self._capture.grab():
            self._check_length(done := done + 1)
            yield cv2.cvtColor(self._next(), cv2.COLOR_RGB2GRAY) if grey else self._next()
        # A shortfall alone proves nothing, since a trimmed MP4 keeps frames that it does not show.
        unfinished = self.count - done > _MAX_PADDING and ends_in_zeros(self._path)
        if unfinished or any(self._capture.grab() for _ in range(_GRABS_PAST_A_FAILURE)):
            raise VideoError(self._path, f"it is damaged, and decoding stops at frame {done:,}")
