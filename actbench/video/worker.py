"""The only process that runs FFmpeg, which a damaged file can hang or crash.

It reads one JSON request a line. It answers with JSON lines: `{"shape": ...}` followed by that
many bytes for each frame, then `{"info": ...}`, or `{"error": ...}` at any point.
"""

import ctypes
import json
import os
import signal
import sys
from contextlib import nullcontext
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import IO, Any

from actbench.errors import ActbenchError, VideoError

_PR_SET_PDEATHSIG = 1


def _send(replies: IO[bytes], message: dict[str, Any], payload: bytes = b"") -> None:
    replies.write(json.dumps(message).encode() + b"\n" + payload)
    replies.flush()


def _answer(request: dict[str, Any], replies: IO[bytes]) -> dict[str, Any]:
    """Send the frames that are asked for, and return the message that follows them."""
    # Imported here, so that a failure gets a reply.
    from actbench.video.picture_reader import PictureReader
    from actbench.video.reading import open_video

    path = Path(request["path"])
    with nullcontext(PictureReader(path)) if path.is_dir() else open_video(path) as video:
        frames = video.frames(grey=request["grey"], short_side_px=request["short_side_px"])
        for frame in islice(frames, request["limit"]):
            _send(replies, {"shape": frame.shape}, frame.tobytes())
        return {"info": asdict(video.info)}


def serve() -> None:
    """Answer requests until standard input ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":  # a hung worker would not notice that its requests have ended
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # libraries that print must not corrupt the replies
    for line in sys.stdin.buffer:
        try:
            _send(replies, _answer(json.loads(line), replies))
        except VideoError as error:
            _send(replies, {"error": error.cause})
        except (ActbenchError, OSError) as error:
            _send(replies, {"error": getattr(error, "strerror", None) or str(error)})
        except Exception as error:
            _send(replies, {"error": f"the decoder failed with {error!r:.300}"})


if __name__ == "__main__":
    serve()
