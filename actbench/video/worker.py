"""The only process that runs FFmpeg, which a damaged file can hang or crash.

It reads pickled questions. As a file could take it over, it answers only with JSON lines:

- `{"request": N, "shape": ...}` and that many bytes, for each frame of the Nth request
- `{"request": N, "end": ...}` after its last
- `{"busy": true}` now and then, while it passes over frames that nobody wants
- `{"answer": ...}` last, or `{"error": ..., "truncated": ...}` at any point
"""

import ctypes
import json
import os
import pickle
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

from actbench.errors import ActbenchError, VideoError
from actbench.video.containers import TruncatedVideoError

if TYPE_CHECKING:
    from actbench._utils.arrays import Array
    from actbench.video.clip import FrameRequest, Levels, VideoInfo
    from actbench.video.picture_reader import PictureReader
    from actbench.video.video_reader import VideoReader

T = TypeVar("T")

_PR_SET_PDEATHSIG = 1
_BUSY_INTERVAL_S = 0.1


class _Replies:
    """The stream of answers."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._last_sent = time.monotonic()

    def send(self, message: dict[str, Any], frame: "Array | None" = None) -> None:
        self._file.write(json.dumps(message).encode() + b"\n")
        if frame is not None:
            self._file.write(frame.data if frame.flags.c_contiguous else frame.tobytes())
        self._file.flush()
        self._last_sent = time.monotonic()

    def keep_alive(self) -> None:
        """Show that a long silence is work and no hang."""
        if time.monotonic() - self._last_sent > _BUSY_INTERVAL_S:
            self.send({"busy": True})


class _File:
    """Answers the questions about one file. It imports late, so that a failure gets a reply."""

    def __init__(self, path: Path, replies: _Replies) -> None:
        self._path = path
        self._replies = replies

    def _open(self, square_pixels: bool) -> "AbstractContextManager[PictureReader | VideoReader]":
        from actbench.video.frame_folder import is_picture
        from actbench.video.video_reader import open_video

        if self._path.is_dir() or is_picture(self._path.name):
            from actbench.video.picture_reader import PictureReader

            return closing(PictureReader(self._path))
        return open_video(self._path, square_pixels, self._replies.keep_alive)

    def _frames_16_bit(self) -> "Iterator[Array]":
        """Yield the frames up to any damage, which decoding will name."""
        with suppress(VideoError), self._open(square_pixels=False) as video:
            for frame in video.frames_16_bit():
                self._replies.keep_alive()
                yield frame

    def _levels(self, info: "VideoInfo") -> "Levels | None":
        from actbench.video.transforms import dim_levels

        return dim_levels(self._frames_16_bit()) if info.is_16_bit else None

    def probe(self) -> dict[str, Any]:
        with self._open(square_pixels=True) as video:
            return asdict(video.info)

    def survey(self) -> dict[str, Any]:
        from actbench.video.clip import SURVEY_VERSION

        with self._open(square_pixels=True) as video:
            levels = self._levels(video.info)
            return asdict(replace(video.read_metadata(), levels=levels, version=SURVEY_VERSION))

    def frame_times(self) -> list[int]:
        from actbench.video.video_reader import VideoReader

        with self._open(square_pixels=False) as video:
            index = video.read_index() if isinstance(video, VideoReader) else None
            if index and index.is_exact:
                return list(index.times_us.tolist())
            return [time_us for time_us, _ in video.timed_frames(None)]

    def read(self, requests: "Sequence[FrameRequest]", min_skipped_px: int) -> bool:
        """Send the frames that are asked for, and return whether they were read by seeking."""
        from actbench._utils.opencv import cv2
        from actbench.video.clip import ClipEnd
        from actbench.video.cutting import cut
        from actbench.video.seeking import sought_frames
        from actbench.video.video_reader import VideoReader

        cv2.setNumThreads(1)  # or interpolated frames would depend on the machine's cores
        spec = requests[0].spec
        with self._open(spec.square_pixels) as video:
            is_file = isinstance(video, VideoReader)
            sought = None
            if isinstance(video, VideoReader):
                sought = sought_frames(video, requests, min_skipped_px)
            frames = sought or video.timed_frames(spec.levels or self._levels(video.info))
            for number, item in cut(self._showing_life(frames), requests, are_decoded=is_file):
                if isinstance(item, ClipEnd):
                    self._replies.send({"request": number, "end": asdict(item)})
                else:
                    self._replies.send({"request": number, "shape": item.shape}, item)
        return sought is not None

    def _showing_life(self, items: Iterator[T]) -> Iterator[T]:
        for item in items:
            self._replies.keep_alive()
            yield item


def serve() -> None:
    """Answer requests until standard input ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":  # a hung worker would not notice that its requests have ended
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    replies = _Replies(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # libraries that print must not corrupt the replies
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        try:
            path, question, arguments = pickle.load(sys.stdin.buffer)
            replies.send({"answer": getattr(_File(path, replies), question)(*arguments)})
        except VideoError as error:
            is_truncated = isinstance(error, TruncatedVideoError)
            replies.send({"error": error.cause, "truncated": is_truncated})
        except (ActbenchError, OSError) as error:
            replies.send({"error": getattr(error, "strerror", None) or str(error)})
        except Exception as error:
            replies.send({"error": f"the decoder failed with {error!r:.300}"})


if __name__ == "__main__":
    serve()
