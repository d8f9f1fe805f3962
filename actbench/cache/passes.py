"""One pass over a file for all that is wanted of it: by several representations, or of segments.

Whoever needs a frame moves the pass on. Those for others wait in scratch files, so memory does not
depend on lengths or overlaps.
"""

import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from actbench._utils.arrays import Bytes
from actbench.cache.video import Video
from actbench.errors import VideoError
from actbench.parallel.devices import THREAD_CLOCK
from actbench.video.clip import ClipEnd, FrameRequest
from actbench.video.decoder import Decoder

# A whole video with more frames is decoded again for a second reader of all, to spare the disk.
_MAX_WAITING_FRAMES = 5000

UntilStopped = Callable[[Iterator[Any]], Iterator[Any]]


@dataclass(eq=False)
class _Reader:
    """One use of a request, with the frames that came while it was not looking."""

    request: FrameRequest
    file: Path | None = None
    shape: tuple[int, ...] = ()
    written: int = 0
    end: ClipEnd | None = None
    is_released: bool = False


class _Pass:
    """Serves some readers, in any order and from any threads."""

    def __init__(
        self,
        path: Path,
        readers: Sequence[_Reader],
        scratch: Path | None,
        until_stopped: UntilStopped,
    ) -> None:
        by_request = defaultdict(list)
        for reader in readers:
            by_request[reader.request].append(reader)
        self._readers = readers
        self._readers_by_number = list(by_request.values())
        self._scratch = scratch
        self._until_stopped = until_stopped
        self._pieces = Decoder().read(path, list(by_request))
        self._lock = threading.Lock()

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(dir=self._scratch)

    def _keep(self, reader: _Reader, frame: Bytes) -> None:
        reader.file = reader.file or Path(self._folder.name, str(id(reader)))
        reader.shape = frame.shape
        with reader.file.open("ab") as file:
            file.write(frame.data)
        reader.written += 1

    def _advance(self, asker: _Reader) -> Bytes | None:
        """Move on by one piece, and return it if it is a frame for the reader that asks."""
        try:
            number, item = next(self._until_stopped(self._pieces))
        except VideoError as error:
            for reader in self._readers:
                reader.end = reader.end or ClipEnd(0, error.cause)
            return None
        own = None
        for reader in [] if number is None else self._readers_by_number[number]:
            if isinstance(item, ClipEnd):
                reader.end = item
            elif reader is asker:
                own = item
            elif item is not None and not reader.is_released:
                self._keep(reader, item)
        return own

    def items(self, reader: _Reader) -> Iterator[Bytes | ClipEnd]:
        """Yield a reader's frames, and then their end."""
        taken = 0
        while not reader.end or taken < reader.written:
            if reader.file and taken < reader.written:
                size = int(np.prod(reader.shape))
                waiting = np.fromfile(reader.file, np.uint8, size, offset=taken * size)
                taken += 1
                yield waiting.reshape(reader.shape)
                continue
            with THREAD_CLOCK.waiting(), self._lock:
                is_behind = taken < reader.written or reader.end
                frame = None if is_behind else self._advance(reader)
            if frame is not None:
                yield frame
        yield reader.end

    def release(self, reader: _Reader) -> None:
        """Delete a reader's frames, and keep no more of them."""
        reader.is_released = True
        if reader.file:
            reader.file.unlink(missing_ok=True)

    def close(self) -> None:
        if self._readers and all(reader.end for reader in self._readers):
            for _ in self._pieces:  # its worker can then be used again
                pass
        self._pieces.close()
        if any(reader.file for reader in self._readers):
            self._folder.cleanup()


class SharedPasses:
    """Gives some videos their frames. A file's pass begins when one of its clips first asks.

    Args:
        requests_of: Returns what a video is known to need. Anything else gets a further pass.
    """

    def __init__(
        self,
        videos: Iterable[Video],
        requests_of: Callable[[Video], Sequence[FrameRequest]],
        scratch: Path | None,
        until_stopped: UntilStopped,
    ) -> None:
        self._requests_of = requests_of
        self._scratch = scratch
        self._until_stopped = until_stopped
        self._unfinished: dict[object, Counter[Video]] = defaultdict(Counter)
        for video in videos:
            self._unfinished[_sharers(video)][video] += 1
        self._locks = {sharers: threading.Lock() for sharers in self._unfinished}
        self._passes: dict[object, list[_Pass]] = defaultdict(list)
        self._readers: dict[Video, dict[_Reader, _Pass]] = defaultdict(dict)
        self._begun: set[_Reader] = set()

    def _start(self, wanted: Mapping[Video, Sequence[FrameRequest]]) -> None:
        readers = {video: list(map(_Reader, requests)) for video, requests in wanted.items()}
        first = next(iter(wanted))
        everyone = [reader for own in readers.values() for reader in own]
        new = _Pass(first.path, everyone, self._scratch, self._until_stopped)
        self._passes[_sharers(first)].append(new)
        for video, own in readers.items():
            self._readers[video] |= dict.fromkeys(own, new)

    def _unread(self, video: Video, request: FrameRequest) -> _Reader | None:
        readers = (reader for reader in self._readers[video] if reader not in self._begun)
        return next((reader for reader in readers if reader.request == request), None)

    def items(self, video: Video, request: FrameRequest) -> Iterator[Bytes | ClipEnd]:
        """Yield the frames that one of the videos asks for, and then their end."""
        sharers = _sharers(video)
        with self._locks[sharers]:
            clips = self._unfinished[sharers]
            if not self._passes[sharers]:
                self._start({clip: _worth_sharing(clip, self._requests_of(clip)) for clip in clips})
            while not (reader := self._unread(video, request)):
                # The file's other segments will want the same, unless it is some of the frames.
                others = clips if request.only is None else ()
                alike = {clip: [replace(request, spec=clip.reading)] for clip in others}
                self._start(alike | {video: [request]})
            self._begun.add(reader)
        yield from self._readers[video][reader].items(reader)

    @contextmanager
    def working_on(self, video: Video) -> Iterator[None]:
        """Free a video's frames after the block, and its file's passes after the last clip."""
        try:
            yield
        finally:
            sharers = _sharers(video)
            with self._locks[sharers]:
                unfinished = self._unfinished[sharers]
                unfinished[video] -= 1
                if not unfinished[video]:
                    del unfinished[video]
                    for reader, file_pass in self._readers.pop(video, {}).items():
                        file_pass.release(reader)
                        self._begun.discard(reader)
                ended = [] if unfinished else self._passes.pop(sharers, [])
            for file_pass in ended:
                file_pass.close()

    def close(self) -> None:
        """End every pass. No worker may still be at work."""
        for passes in self._passes.values():
            for file_pass in passes:
                file_pass.close()
        self._passes.clear()


def _sharers(video: Video) -> object:
    """Return what the videos that share passes have in common."""
    return video.path if video.reading.segment else video


def _worth_sharing(video: Video, requests: Sequence[FrameRequest]) -> Sequence[FrameRequest]:
    """Return the requests without those for which too many frames would have to wait."""
    frames = video.frames or (video.survey.frames if video.survey else 0)
    if video.reading.segment or frames <= _MAX_WAITING_FRAMES:
        return requests
    of_all = [request for request in requests if request.only is None]
    return [*of_all[:1], *(request for request in requests if request.only is not None)]
