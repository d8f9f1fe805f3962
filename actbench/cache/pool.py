"""Where the builder runs: threads, each with a device of its own, that share passes over files.

Solving and compressing release the GIL, and nothing is ever forked.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from functools import lru_cache, partial
from itertools import chain, zip_longest
from pathlib import Path
from queue import SimpleQueue
from typing import Self, TypeVar

from actbench._utils.progress import Reporter
from actbench.cache.passes import SharedPasses
from actbench.cache.video import Video
from actbench.errors import VideoError
from actbench.flow.solvers import worker_devices
from actbench.parallel.devices import core_count
from actbench.representations.base import Job
from actbench.video.clip import ClipSpec, FrameRequest
from actbench.video.decoder import Decoder

T = TypeVar("T")

_MAX_THREADS_PER_VIDEO = 8  # one decoder cannot feed more

BadVideos = list[tuple[Video, str]]  # each with its cause


class Pool:
    """Works on several videos at once. Each worker keeps to one device."""

    def __init__(self, workers: int, devices: Sequence[str], scratch: Path | None = None) -> None:
        self._scratch = scratch  # for frames that must wait. Default: the system's folder
        self._passes: list[SharedPasses] = []
        self.workers = workers
        self._max_threads = _MAX_THREADS_PER_VIDEO if list(devices) == ["cpu"] else 1
        self._threads = ThreadPoolExecutor(workers)
        self._stopping = threading.Event()
        self._frame_times = lru_cache(2 * workers)(Decoder().frame_times)
        self._idle: SimpleQueue[str] = SimpleQueue()
        for device in worker_devices(devices, workers):
            self._idle.put(device)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._threads.shutdown(cancel_futures=True)
        for passes in self._passes:
            passes.close()

    def each(
        self,
        work: Callable[[Video, Job], T],
        videos: Iterable[Video],
        requests: Callable[[Video, Job], Sequence[FrameRequest]] = lambda video, job: (),
    ) -> Iterator[T | VideoError]:
        """Yield results as they finish. A bad video yields its error, and stops no other.

        Args:
            requests: Returns the frames that the work will read, for which one pass then serves.
        """

        def job_of(video: Video, device: str = "cpu") -> Job:
            return Job(
                video.path,
                device=device,
                frames=video.frames,
                threads=self._share,
                reading=video.reading,
                shared_frames=partial(passes.items, video),
                expected_frames=partial(self._expected_frames, video),
                until_stopped=self._until_stopped,
            )

        def requests_of(video: Video) -> Sequence[FrameRequest]:
            return requests(video, job_of(video))

        ordered = _in_passing_order(videos, self.workers)
        passes = SharedPasses(ordered, requests_of, self._scratch, self._until_stopped)
        self._passes.append(passes)

        def run(video: Video) -> T | VideoError:
            device = self._idle.get()
            try:
                with passes.working_on(video):
                    return work(video, job_of(video, device))
            except VideoError as error:
                error.sha256 = video.sha256
                return error
            finally:
                self._idle.put(device)

        futures = [self._threads.submit(run, video) for video in ordered]
        return (future.result() for future in as_completed(futures))

    def _expected_frames(self, video: Video, spec: ClipSpec) -> int:
        if video.survey and not spec.segment:
            return video.survey.expected_frames(spec)
        return len(spec.frame_times(self._frame_times(video.path)))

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
