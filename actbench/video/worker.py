"""The only process that runs FFmpeg, which a damaged file can hang or crash.

It reads one JSON request a line, and answers with JSON lines:

- `{"clip": N, "shape": ...}` and that many bytes, for each frame of the Nth reading
- `{"clip": N, "fault": ...}` at that clip's end, with an empty fault if it is whole
- `{"busy": true}` now and then, while it passes over what is in no clip
- `{"info": ..., "survey": ...}` last, or `{"error": ...}` at any point
"""

import ctypes
import json
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from actbench.errors import ActbenchError, VideoError

if TYPE_CHECKING:
    from actbench._utils.arrays import Array
    from actbench.video.picture_reader import PictureReader
    from actbench.video.reading import VideoReader

_PR_SET_PDEATHSIG = 1
_BUSY_INTERVAL_S = 0.1


class _Replies:
    """The stream of answers."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._last_sent = time.monotonic()

    def send(self, message: dict[str, Any], payload: bytes = b"") -> None:
        self._file.write(json.dumps(message).encode() + b"\n" + payload)
        self._file.flush()
        self._last_sent = time.monotonic()

    def keep_alive(self) -> None:
        """Show that a long silence is work and no hang."""
        if time.monotonic() - self._last_sent > _BUSY_INTERVAL_S:
            self.send({"busy": True})


def _answer(request: dict[str, Any], replies: _Replies) -> dict[str, Any]:
    """Send the clips that are asked for, and return the message that follows them."""
    # Imported here, so that a failure gets a reply.
    from actbench._utils.opencv import cv2
    from actbench.video.clip import SURVEY_VERSION, ClipSpec
    from actbench.video.cutting import ClipEnd, cut
    from actbench.video.frame_folder import is_picture
    from actbench.video.levels import dim_levels
    from actbench.video.picture_reader import PictureReader
    from actbench.video.pictures import to_grey
    from actbench.video.reading import open_video

    cv2.setNumThreads(1)  # or interpolated frames would depend on the machine's cores
    path = Path(request["path"])
    readings = list(map(ClipSpec.from_json, request["readings"]))
    # A survey, which has no readings, gives the shape as it is shown.
    square_pixels = all(reading.square_pixels for reading in readings)

    def opened(square_pixels: bool) -> "AbstractContextManager[PictureReader | VideoReader]":
        if path.is_dir() or is_picture(path.name):
            return closing(PictureReader(path))
        return open_video(path, square_pixels, replies.keep_alive)

    def deep_frames() -> "Iterator[Array]":
        """Yield the frames up to any damage, which decoding will name."""
        with suppress(VideoError), opened(square_pixels=False) as video:
            for frame in video.deep_frames():
                replies.keep_alive()
                yield frame

    with opened(square_pixels) as video:
        if not readings and not request["survey"]:
            return {"info": asdict(video.info)}
        levels = readings[0].levels if readings else None
        if video.info.is_16_bit and not levels:
            levels = dim_levels(deep_frames())
        if not readings:
            survey = replace(video.survey(), levels=levels, version=SURVEY_VERSION)
            return {"info": asdict(video.info), "survey": asdict(survey)}
        frames = video.timed_frames(request["short_side_px"], levels)
        for number, piece in islice(cut(frames, readings, request["only"]), request["limit"]):
            if isinstance(piece, ClipEnd):
                replies.send({"clip": number, "fault": piece.fault})
            else:
                frame = to_grey(piece) if request["grey"] else piece
                replies.send({"clip": number, "shape": frame.shape}, frame.tobytes())
        return {"info": asdict(video.info)}


def serve() -> None:
    """Answer requests until standard input ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":  # a hung worker would not notice that its requests have ended
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    replies = _Replies(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # libraries that print must not corrupt the replies
    for line in sys.stdin.buffer:
        try:
            replies.send(_answer(json.loads(line), replies))
        except VideoError as error:
            replies.send({"error": error.cause})
        except (ActbenchError, OSError) as error:
            replies.send({"error": getattr(error, "strerror", None) or str(error)})
        except Exception as error:
            replies.send({"error": f"the decoder failed with {error!r:.300}"})


if __name__ == "__main__":
    serve()
