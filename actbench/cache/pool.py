"""Where the builder runs: threads, each with a decoder process and a device of its own.

Solving and compressing release the GIL, and nothing is ever forked.

The workers that compute a file's segments share one pass over it. One that needs a segment moves
the pass on to that segment's end. The frames of every segment on the way go to a scratch file, so
memory does not depend on lengths or overlaps.
"""

import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from queue import SimpleQueue
from typing import Self, TypeVar

import numpy as np

from actbench._utils.arrays import Bytes
from actbench._utils.progress import Reporter
from actbench.cache.video import Video
from actbench.errors import VideoError
from actbench.flow.solvers import worker_devices
from actbench.parallel.devices import core_count
from actbench.representations.base import Job
from actbench.representations.frames import SHORT_SIDE_PX
from actbench.video.clip import ClipSpec
from actbench.video.decoder import Decoder, Piece
from actbench.video.transforms import shrink, to_grey

T = TypeVar("T")

_MAX_THREADS_PER_VIDEO = 8  # one decoder cannot feed more

BadVideos = list[tuple[Video, str]]  # each with its cause
UntilStopped = Callable[[Iterator[Piece]], Iterator[Piece]]


class Pool:
    """Works on several videos at once. Each worker keeps to one device."""

    def __init__(self, workers: int, devices: Sequence[str], scratch: Path | None = None) -> None:
        self._scratch = scratch  # for the frames of segments. Default: the system's folder
        self._passes: list[_SharedPasses] = []
        self.workers = workers
        self._max_threads = _MAX_THREADS_PER_VIDEO if list(devices) == ["cpu"] else 1
        self._threads = ThreadPoolExecutor(workers)
        self._stopping = threading.Event()
        self._decoders = [Decoder() for _ in range(workers)]
        self._idle: SimpleQueue[tuple[Decoder, str]] = SimpleQueue()
        for decoder, device in zip(self._decoders, worker_devices(devices, workers), strict=True):
            self._idle.put((decoder, device))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._threads.shutdown(cancel_futures=True)
        for passes in self._passes:
            passes.close()
        for decoder in self._decoders:
            decoder.close()

    def each(
        self, work: Callable[[Video, Job], T], videos: Iterable[Video]
    ) -> Iterator[T | VideoError]:
        """Yield results as they finish. A bad video yields its error, and stops no other."""
        ordered = _in_passing_order(videos, self.workers)
        passes = _SharedPasses(ordered, self._scratch, self._until_stopped)
        self._passes.append(passes)

        def run(video: Video) -> T | VideoError:
            decoder, device = self._idle.get()
            job = Job(
                video.path,
                decoder,
                device,
                frames=video.frames,
                threads=self._share,
                reading=video.reading,
                shared_frames=partial(passes.frames, video) if video.reading.segment else None,
                until_stopped=self._until_stopped,
            )
            try:
                with passes.working_on(video):
                    return work(video, job)
            except VideoError as error:
                error.sha256 = video.sha256
                return error
            finally:
                self._idle.put((decoder, device))

        futures = [self._threads.submit(run, video) for video in ordered]
        return (future.result() for future in as_completed(futures))

    def _share(self) -> int:
        """Return how many threads a video may use now. Idle workers lend their cores."""
        busy = max(self.workers - self._idle.qsize(), 1)
        return min(self.workers // busy, self._max_threads)

    def side_by_side(self, videos: int) -> int:
        """Return how many threads that many videos can keep busy."""
        return min(self.workers, videos * self._max_threads)

    def _until_stopped(self, items: Iterator[T]) -> Iterator[T]:
        """Yield the items until the pool is closed, so that Ctrl-C ends a long video early."""
        for item in items:
            if self._stopping.is_set():
                raise CancelledError
            yield item


def process_videos(
    work: Callable[[Video, Job], object],
    videos: Collection[Video],
    title: str,
    reporter: Reporter,
    max_workers: int | None = None,
    scratch: Path | None = None,
) -> BadVideos:
    """Do some work for each video on the CPU, under a progress bar, and return the bad ones."""
    causes = {}
    workers = min(core_count(), max_workers or len(videos) or 1)
    with Pool(workers, ["cpu"], scratch) as pool, reporter.bar(title, len(videos)) as advance:
        for result in pool.each(work, videos):
            if isinstance(result, VideoError):
                causes[result.sha256] = result.cause
            advance()
    return [(video, causes[video.sha256]) for video in videos if video.sha256 in causes]


def _in_passing_order(videos: Iterable[Video], workers: int) -> list[Video]:
    """Return the whole videos, and then the segments as passes over `workers` files reach them."""
    ordered = []
    by_file = defaultdict(list)
    for video in videos:
        if video.reading.segment:
            by_file[video.path].append(video)
        else:
            ordered.append(video)
    files = [sorted(segments, key=_end) for segments in by_file.values()]
    for first in range(0, len(files), workers):
        ordered += filter(None, chain.from_iterable(zip_longest(*files[first : first + workers])))
    return ordered


def _end(video: Video) -> int:
    assert video.reading.segment
    return video.reading.segment.end


class _Pass:
    """One pass over a file, at one size."""

    def __init__(
        self,
        path: Path,
        readings: Sequence[ClipSpec],
        pieces: Generator[Piece, None, None],
        scratch: Path | None,
    ) -> None:
        self._path = path
        self._numbers = {reading: number for number, reading in enumerate(readings)}
        self._pieces = pieces
        self._folder = tempfile.TemporaryDirectory(dir=scratch)
        self._lock = threading.Lock()
        self._shape: tuple[int, ...] = ()
        self._faults: dict[int | None, str] = {}  # of the clips that have ended; mostly empty
        self._released: set[int] = set()

    def _file(self, number: int) -> Path:
        return Path(self._folder.name, str(number))

    def _advance(self, number: int, until_stopped: UntilStopped) -> None:
        """Move on to a clip's end. If the file fails first, so do all that have not ended."""
        try:
            for clip, frame, fault in until_stopped(self._pieces):
                if frame is None:
                    self._faults[clip] = fault
                elif clip is not None and clip not in self._released:
                    self._shape = frame.shape
                    with self._file(clip).open("ab") as file:
                        file.write(frame.data)
                if number in self._faults:
                    return
        except VideoError as error:
            for clip in self._numbers.values():
                self._faults.setdefault(clip, error.cause)

    def frames(self, reading: ClipSpec, until_stopped: UntilStopped) -> Iterator[Bytes]:
        """Yield a clip's frames in RGB."""
        number = self._numbers[reading]
        if number not in self._faults:
            with self._lock:
                if number not in self._faults:
                    self._advance(number, until_stopped)
        if self._faults[number]:
            raise VideoError(self._path, self._faults[number])
        if not self._file(number).exists():  # it has no frames
            return
        with self._file(number).open("rb") as file:
            while file.readinto((frame := np.empty(self._shape, np.uint8)).data):
                yield frame

    def release(self, reading: ClipSpec) -> None:
        """Delete a clip's frames, and keep no more of them."""
        self._released.add(self._numbers[reading])
        self._file(self._numbers[reading]).unlink(missing_ok=True)

    def close(self) -> None:
        if self._faults.keys() >= set(self._numbers.values()):
            for _ in self._pieces:  # its decoder can then be used again
                pass
        self._pieces.close()
        self._folder.cleanup()


class _SharedPasses:
    """Gives some videos' segments their frames. A file's pass begins when one first asks."""

    def __init__(
        self, videos: Iterable[Video], scratch: Path | None, until_stopped: UntilStopped
    ) -> None:
        self._scratch = scratch
        self._until_stopped = until_stopped
        self._lock = threading.Lock()
        self._unfinished: dict[Path, Counter[ClipSpec]] = defaultdict(Counter)
        for video in videos:
            if video.reading.segment:
                self._unfinished[video.path][video.reading] += 1
        self._passes: dict[Path, dict[int, _Pass]] = defaultdict(dict)  # by their short side
        self._idle: list[Decoder] = []

    def _pieces(
        self, path: Path, readings: Sequence[ClipSpec], short_side_px: int
    ) -> Generator[Piece, None, None]:
        with self._lock:
            decoder = self._idle.pop() if self._idle else Decoder()
        try:
            with closing(decoder.clips(path, readings, short_side_px=short_side_px)) as pieces:
                yield from pieces
        finally:
            self._idle.append(decoder)

    def frames(self, video: Video, grey: bool, short_side_px: int) -> Iterator[Bytes]:
        """Yield a segment's frames. Small ones are made from those of the usual size."""
        size_px = max(short_side_px, SHORT_SIDE_PX)
        with self._lock:
            passes = self._passes[video.path]
            if size_px not in passes:
                readings = list(self._unfinished[video.path])
                pieces = self._pieces(video.path, readings, size_px)
                passes[size_px] = _Pass(video.path, readings, pieces, self._scratch)
        for frame in passes[size_px].frames(video.reading, self._until_stopped):
            small = shrink(frame, short_side_px)
            yield to_grey(small) if grey else small

    @contextmanager
    def working_on(self, video: Video) -> Iterator[None]:
        """Free a segment's frames after the block, and its file's passes after the last segment."""
        try:
            yield
        finally:
            if video.reading.segment:
                self._finish(video)

    def _finish(self, video: Video) -> None:
        with self._lock:
            unfinished = self._unfinished[video.path]
            unfinished[video.reading] -= 1
            if not unfinished[video.reading]:
                del unfinished[video.reading]
                for file_pass in self._passes[video.path].values():
                    file_pass.release(video.reading)
            ended = {} if unfinished else self._passes.pop(video.path)
        for file_pass in ended.values():
            file_pass.close()

    def close(self) -> None:
        """End every pass. No worker may still be at work."""
        for passes in self._passes.values():
            for file_pass in passes.values():
                file_pass.close()
        self._passes.clear()
        for decoder in self._idle:
            decoder.close()
