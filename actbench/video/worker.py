"""The only process that runs FFmpeg, which a damaged file can hang or crash.

It reads one JSON request a line, and answers with JSON lines:

- `{"clip": N, "shape": ...}` and that many bytes, for each frame of the Nth clip
- `{"clip": N, "fault": ...}` at that clip's end, with an empty fault if it is whole
- `{"busy": true}` now and then, while it passes over what is in no clip
- `{"info": ..., "metadata": ...}` last, or `{"error": ..., "truncated": ...}` at any point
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
from actbench.video.containers import TruncatedVideoError

if TYPE_CHECKING:
    from actbench._utils.arrays import Array
    from actbench.video.picture_reader import PictureReader
    from actbench.video.video_reader import VideoReader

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
    from actbench._utils.records import adapter
    from actbench.video.clip import SURVEY_VERSION, ClipSpec
    from actbench.video.cutting import ClipEnd, cut
    from actbench.video.frame_folder import is_picture
    from actbench.video.picture_reader import PictureReader
    from actbench.video.transforms import dim_levels, to_grey
    from actbench.video.video_reader import open_video

    cv2.setNumThreads(1)  # or interpolated frames would depend on the machine's cores
    path = Path(request["path"])
    specs = adapter(list[ClipSpec]).validate_python(request["specs"])
    # A request for metadata has no clips, and gets the shape as it is shown.
    square_pixels = all(spec.square_pixels for spec in specs)

    def opened(square_pixels: bool) -> "AbstractContextManager[PictureReader | VideoReader]":
        if path.is_dir() or is_picture(path.name):
            return closing(PictureReader(path))
        return open_video(path, square_pixels, replies.keep_alive)

    def frames_16_bit() -> "Iterator[Array]":
        """Yield the frames up to any damage, which decoding will name."""
        with suppress(VideoError), opened(square_pixels=False) as video:
            for frame in video.frames_16_bit():
                replies.keep_alive()
                yield frame

    with opened(square_pixels) as video:
        if not specs and not request["metadata"]:
            return {"info": asdict(video.info)}
        levels = specs[0].levels if specs else None
        if video.info.is_16_bit and not levels:
            levels = dim_levels(frames_16_bit())
        if not specs:
            metadata = replace(video.read_metadata(), levels=levels, version=SURVEY_VERSION)
            return {"info": asdict(video.info), "metadata": asdict(metadata)}
        frames = video.timed_frames(request["short_side_px"], levels)
        for number, item in islice(cut(frames, specs, request["only"]), request["limit"]):
            if isinstance(item, ClipEnd):
                replies.send({"clip": number, "fault": item.fault})
            else:
                frame = to_grey(item) if request["grey"] else item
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
            is_truncated = isinstance(error, TruncatedVideoError)
            replies.send({"error": error.cause, "truncated": is_truncated})
        except (ActbenchError, OSError) as error:
            replies.send({"error": getattr(error, "strerror", None) or str(error)})
        except Exception as error:
            replies.send({"error": f"the decoder failed with {error!r:.300}"})


if __name__ == "__main__":
    serve()
