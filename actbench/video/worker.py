"""The only process that loads decord, which can hang, crash or hoard memory.

It reads one JSON request a line. It answers with JSON lines: `{"shape": ...}` followed by that
many bytes for each frame, then `{"frames": n}`, or `{"error": ...}` at any point.
"""

import json
import os
import signal
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

from actbench.arrays import MAX_SIDE_PX, Array
from actbench.errors import ActbenchError, VideoError


def _check_whole(path: Path) -> None:
    """Decoders read a truncated AVI without complaint, but its header gives the true size."""
    with path.open("rb") as file:
        header = file.read(8)
    if not header:
        raise VideoError("the file is empty")
    size, declared = path.stat().st_size, int.from_bytes(header[4:], "little")
    if header.startswith(b"RIFF") and size < declared < 0xFFFFFFFF:
        raise VideoError(f"the file is cut short, at {size:,} of {declared + 8:,} bytes")


def _open(path: str, short_side_px: int | None) -> tuple[Any, Any]:
    import decord

    from actbench.opencv import cv2

    _check_whole(Path(path))
    counter = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    if not counter.isOpened():
        raise VideoError("it is not a video that FFmpeg can read")
    width, height = counter.get(cv2.CAP_PROP_FRAME_WIDTH), counter.get(cv2.CAP_PROP_FRAME_HEIGHT)
    if max(width, height) > MAX_SIDE_PX:
        raise VideoError(f"at {width:.0f}x{height:.0f} it passes the limit of {MAX_SIDE_PX} px")
    size = {}
    if short_side_px and min(width, height) > short_side_px:
        # decord decodes some hundred frames ahead, so it must be the one to shrink them.
        shrink = short_side_px / min(width, height)
        size = {"width": round(width * shrink), "height": round(height * shrink)}
    return decord.VideoReader(path, num_threads=1, **size), counter


def _frames(reader: Any, counter: Any, grey: bool) -> Iterator[Array]:
    """decord's frames, in order, for as long as OpenCV finds one too.

    decord pads some files with copies of their last frame, and OpenCV does not. Keeping in step
    with OpenCV also paces us: a reader that outruns decord makes it queue up the whole file.
    """
    from actbench.opencv import cv2

    for _ in range(len(reader)):
        if not counter.grab():
            return
        frame = reader.next().asnumpy()
        yield cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) if grey else frame


def _send(replies: IO[bytes], message: dict[str, Any], payload: bytes = b"") -> None:
    replies.write(json.dumps(message).encode() + b"\n" + payload)
    replies.flush()


def _answer(request: dict[str, Any], replies: IO[bytes]) -> dict[str, Any]:
    reader, counter = _open(request["path"], request["short_side_px"])
    for frame in islice(_frames(reader, counter, request["grey"]), request["limit"]):
        _send(replies, {"shape": frame.shape}, frame.tobytes())
    return {"frames": len(reader)}


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # decord would load torch and every CUDA library that it finds: 650 MB, and a risk of crashes.
    sys.modules.update(torch=None, nvidia=None)  # type: ignore[call-overload]
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # libraries that print must not corrupt the replies
    for line in sys.stdin.buffer:
        try:
            _send(replies, _answer(json.loads(line), replies))
        except (ActbenchError, OSError) as error:
            _send(replies, {"error": getattr(error, "strerror", None) or str(error)})
        except Exception as error:
            _send(replies, {"error": f"the decoder failed with {error!r:.300}"})


if __name__ == "__main__":
    serve()
