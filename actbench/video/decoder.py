"""Frames from a video file, through a worker process that has a deadline."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from actbench._utils.arrays import Bytes
from actbench._utils.records import adapter
from actbench.errors import VideoError
from actbench.parallel.process import child_environment
from actbench.video.clip import AS_SHOWN, ClipSpec, VideoInfo, VideoMetadata
from actbench.video.containers import TruncatedVideoError

DEADLINE_S = 60.0
_VIDEOS_PER_PROCESS = 200
_WATCH_INTERVAL_S = 0.25


class _Worker:
    """A subprocess, and a thread that kills it when a reply is overdue."""

    def __init__(self, deadline_s: float) -> None:
        self._deadline_s = deadline_s
        self._awaited: object = None  # a new token for each reply that is being waited for
        self._overdue = False
        self.videos = 0
        started: Future[None] = Future()
        threading.Thread(target=self._start_and_watch, args=[started], daemon=True).start()
        started.result()
        assert self.process.stdin
        assert self.process.stdout
        self._requests = self.process.stdin
        self._replies = self.process.stdout

    def _start_and_watch(self, started: Future[None]) -> None:
        """Start the process, and watch it. On Linux it dies with the thread that started it."""
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "actbench.video.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=child_environment(CUDA_VISIBLE_DEVICES=""),
            )
        except Exception as error:
            started.set_exception(error)
        else:
            started.set_result(None)
            self._watch()

    def _watch(self) -> None:
        # Counting ticks, not clock time, forgives a job that was suspended and resumed.
        watched = None
        waited_s = 0.0
        while self.process.returncode is None:
            time.sleep(_WATCH_INTERVAL_S)
            awaited = self._awaited
            is_same_wait = awaited is not None and awaited is watched
            waited_s = waited_s + _WATCH_INTERVAL_S if is_same_wait else 0.0
            watched = awaited
            if waited_s > self._deadline_s:
                self._overdue = True
                self.process.kill()

    def send(self, request: dict[str, Any]) -> None:
        self.videos += 1
        with suppress(BrokenPipeError):  # `receive` says how it died
            self._requests.write(json.dumps(request).encode() + b"\n")
            self._requests.flush()

    def receive(self) -> dict[str, Any]:
        """Return the next message. One that has a shape comes with its `frame`."""
        self._awaited = object()
        try:
            line = self._replies.readline()
            if line.endswith(b"\n"):
                message: dict[str, Any] = json.loads(line)
                if "shape" not in message:
                    return message
                frame = np.empty(message["shape"], np.uint8)
                if self._replies.readinto(frame.data) == frame.nbytes:  # type: ignore[attr-defined]
                    return {**message, "frame": frame}
            status = self.process.wait()
        finally:
            self._awaited = None
        if self._overdue:
            return {"error": f"the decoder hung for {self._deadline_s:g} s"}
        return {"error": f"the decoder crashed with status {status}"}

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._replies.close()
        with suppress(BrokenPipeError):
            self._requests.close()


class Piece(NamedTuple):
    """A clip's next frame, or its end. With no clip, it only shows that the pass goes on."""

    clip: int | None  # its place among the clips that were asked for
    frame: Bytes | None  # None at its end
    fault: str  # why the clip that ends is not whole


class Decoder:
    """Decodes one video at a time. Its process is replaced now and then, and after any fault."""

    def __init__(self, deadline_s: float = DEADLINE_S) -> None:
        self._deadline_s = deadline_s
        self._worker: _Worker | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None

    def frames(
        self,
        path: Path,
        grey: bool = False,
        short_side_px: int | None = None,
        limit: int | None = None,
        reading: ClipSpec = AS_SHOWN,
        only: Sequence[int] | None = None,
    ) -> Iterator[Bytes]:
        """Yield frames in order, RGB or grey, shrunk if their short side is longer than given.

        `only` gives the numbers of the frames to yield. The others are decoded, but not converted.
        """
        fault = ""
        for piece in self.clips(path, [reading], grey, short_side_px, limit, only):
            if piece.frame is not None:
                yield piece.frame
            fault = fault or piece.fault
        if fault:
            raise VideoError(path, fault)

    def clips(
        self,
        path: Path,
        specs: Sequence[ClipSpec],
        grey: bool = False,
        short_side_px: int | None = None,
        limit: int | None = None,
        only: Sequence[int] | None = None,
    ) -> Generator[Piece, None, None]:
        """Yield the frames and the end of each clip, as one pass over the file reaches them."""
        request = {"grey": grey, "short_side_px": short_side_px, "limit": limit, "only": only}
        with closing(self._ask(path, specs=list(map(asdict, specs)), **request)) as replies:
            for reply in replies:
                if "info" not in reply:
                    yield Piece(reply.get("clip"), reply.get("frame"), reply.get("fault", ""))

    def probe(self, path: Path) -> VideoInfo:
        """Return what the file's headers and first frame say."""
        *_, reply = self._ask(path, specs=[], metadata=False)
        return VideoInfo(**reply["info"])

    def survey(self, path: Path) -> VideoMetadata:
        """Return the file's rate, length and shape. It decodes only a file of 16 bits."""
        *_, reply = self._ask(path, specs=[], metadata=True)
        metadata: VideoMetadata = adapter(VideoMetadata).validate_python(reply["metadata"])
        return metadata

    def _ask(self, path: Path, **request: object) -> Generator[dict[str, Any], None, None]:
        """Send a request, and yield its replies. The last one has `info`."""
        # Taken out while it works, so that an abandoned video can never feed the next one.
        worker = self._worker or _Worker(self._deadline_s)
        self._worker = None
        try:
            # FFmpeg reads a relative name such as "http:x.avi" as an address.
            worker.send({"path": str(path.absolute()), **request})
            while "info" not in (reply := worker.receive()):
                if "error" in reply:
                    kind = TruncatedVideoError if reply.get("truncated") else VideoError
                    raise kind(path, reply["error"])
                yield reply
            yield reply
            if worker.videos < _VIDEOS_PER_PROCESS:
                self.close()
                self._worker = worker
        finally:
            if self._worker is not worker:
                worker.close()


def read_frames(path: str | os.PathLike[str]) -> Bytes:
    """Return all frames of a video at full size, turned and shaped as a player shows them.

    Args:
        path: A video file, a folder of numbered pictures, or a stack such as a TIFF of pages.

    Returns:
        uint8 (n, h, w, 3), in RGB.

    Raises:
        ActbenchError: If it is no video, is damaged or cut short, or passes a size limit.

    Example:
        >>> frames = actbench.read_frames("videos/fall/scene00.avi")
        >>> frames.ndim, frames.shape[-1], frames.dtype.name
        (4, 3, 'uint8')
    """
    with Decoder() as decoder:
        return np.stack(list(decoder.frames(Path(path))))
