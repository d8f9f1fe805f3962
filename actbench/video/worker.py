"""The only process that loads decord, which can hang, crash or hoard memory.

It reads one JSON request a line. It answers with JSON lines: `{"shape": ...}` followed by that
many bytes for each frame, then `{"frames": n}`, or `{"error": ...}` at any point.
"""

import ctypes
import json
import os
import signal
import sys
from itertools import islice
from pathlib import Path
from typing import IO, Any

from actbench.errors import ActbenchError, VideoError

_PR_SET_PDEATHSIG = 1
# No playlists: FFmpeg would open the files and addresses in one.
_FORMATS = "asf,avi,dv,flv,gif,matroska,mov,mpeg,mpegts,mxf,ogg,yuv4mpegpipe"


def _send(replies: IO[bytes], message: dict[str, Any], payload: bytes = b"") -> None:
    replies.write(json.dumps(message).encode() + b"\n" + payload)
    replies.flush()


def _answer(request: dict[str, Any], replies: IO[bytes]) -> dict[str, Any]:
    from actbench.video.reading import Reading

    reading = Reading(Path(request["path"]), request["short_side_px"])
    for frame in islice(reading.frames(request["grey"]), request["limit"]):
        _send(replies, {"shape": frame.shape}, frame.tobytes())
    return {"frames": reading.count}


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":  # a hung worker would not notice that its requests have ended
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = f"format_whitelist;{_FORMATS}"
    # decord would load torch and every CUDA library that it finds: 650 MB, and a risk of crashes.
    sys.modules.update(torch=None, nvidia=None)  # type: ignore[call-overload]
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
