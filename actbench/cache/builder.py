"""Fills the cache: in parallel, atomically for each video, and only where something is missing."""

import shutil
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.filesize import decimal

from actbench._utils.arrays import Array
from actbench._utils.progress import Reporter, counted, duration_text
from actbench.cache.estimate import estimate
from actbench.cache.pool import Pool
from actbench.cache.store import Cache
from actbench.cache.zarr_writer import write_array
from actbench.datasets.manifest import Video
from actbench.errors import ClusterError, InputError, VideoError
from actbench.flow.solvers import thread_count
from actbench.parallel.cluster import Cluster, worker_threads
from actbench.representations.base import Job, Representation
from actbench.workspace import publish

Plan = Mapping[Video, Sequence[Representation]]  # what each video lacks
Outcomes = Generator[VideoError | None, None, None]

_JOBS_PER_THREAD, _MAX_VIDEOS_PER_JOB = 8, 64


def _to_store(representations: Sequence[Representation]) -> list[Representation]:
    """Those asked for and the costly ones on the way to them, each after its sources."""
    ordered: dict[Representation, None] = {}

    def visit(representation: Representation) -> None:
        if representation.source:
            visit(representation.source)
        if representation.always_cache or representation in representations:
            ordered[representation] = None

    for representation in representations:
        visit(representation)
    return list(ordered)


def _in_working_order(videos: Iterable[Video], workers: int) -> list[Video]:
    """Mixed, to keep the time left steady. Small files go last, so that workers end together."""
    by_size = sorted(videos, key=lambda video: video.stamp, reverse=True)
    cut = max(len(by_size) - 8 * workers, 0)
    return sorted(by_size[:cut], key=lambda video: video.sha256) + by_size[cut:]


def stream_items(
    cache: Cache, representation: Representation, video: Video, job: Job
) -> Iterator[Array]:
    """From the cache if it is there, or else computed on the way."""
    if cache.has(representation, video.sha256):
        stored = cache.open(representation, video.sha256)
        return stored.items(0, len(stored))
    if representation.source:
        streaming = replace(job, stream=lambda other: stream_items(cache, other, video, job))
        return representation.compute(streaming.stream(representation.source), streaming)
    video.check_unchanged()
    return representation.compute(iter(()), job)


def _store(
    cache: Cache, representation: Representation, video: Video, job: Job, pool: Pool, staging: Path
) -> None:
    target = cache.path(representation, video.sha256)
    unfinished = staging / f"{representation.key}-{video.sha256}"
    write_array(
        unfinished,
        pool.until_stopped(stream_items(cache, representation, video, job)),
        {"definition": representation.definition, **representation.made_by(job)},
        representation.opaque,
    )
    if target.exists() and not cache.has(representation, video.sha256):
        shutil.rmtree(target)
    publish(unfinished, target)


def _announce(cache: Cache, pool: Pool, plan: Plan, what: str, reporter: Reporter) -> None:
    if cost := estimate(cache, pool, plan):
        size, free = int(cost.size_bytes), shutil.disk_usage(cache.workspace.root).free
        if cost.min_bytes > free:
            raise InputError(
                f"Computing {_names(plan)} needs about {decimal(size)}, and {cache.workspace.root}"
                f" has {decimal(free)} free. Free some, or move the workspace to a larger disk."
            )
        reporter.note(
            f"Computing {_names(plan)} for {counted(len(plan), 'video')} on {what}:"
            f" about {duration_text(cost.seconds)} and {decimal(size)} ({decimal(free)} free)."
        )


def _needed(plan: Plan) -> list[Representation]:
    """The first is a source of the others, and so the costly one."""
    missing = dict.fromkeys(each for lacking in plan.values() for each in lacking)
    return [each for each in _to_store(list(missing)) if each in missing]


def _names(plan: Plan) -> str:
    return ", ".join(each.name for each in _needed(plan))


def _fill(cache: Cache, plan: Plan, pool: Pool) -> Outcomes:
    """Yields as each video ends."""
    with cache.workspace.staging() as staging, pool:

        def work(video: Video, job: Job) -> None:
            for representation in plan[video]:
                if not cache.has(representation, video.sha256):  # another command may have made it
                    _store(cache, representation, video, job, pool, staging)

        yield from pool.each(work, _in_working_order(plan, pool.workers))


def _fill_on_worker(cache: Cache, plan: Plan, device: str) -> list[VideoError | None]:
    devices = _needed(plan)[0].devices(device, Reporter())
    workers = 1 if devices == ["cpu"] else max(thread_count(devices) // worker_threads(), 1)
    outcomes = list(_fill(cache, plan, Pool(workers, devices)))
    for error in outcomes:
        if error and not error.path.is_file():  # which must not pass for a bad video
            raise ClusterError(f"A worker does not see {error.path}. All machines need it there.")
    return outcomes


def _fill_on_cluster(cache: Cache, plan: Plan, device: str, cluster: Cluster) -> Outcomes:
    videos = sorted(plan, key=lambda video: video.sha256)
    size = min(
        len(videos) // (_JOBS_PER_THREAD * max(cluster.threads(), 1)) + 1, _MAX_VIDEOS_PER_JOB
    )
    parts = (
        {v: plan[v] for v in videos[start : start + size]} for start in range(0, len(videos), size)
    )
    for outcomes in cluster.each([partial(_fill_on_worker, cache, part, device) for part in parts]):
        yield from outcomes


def build(
    cache: Cache,
    representations: Sequence[Representation],
    videos: Sequence[Video],
    reporter: Reporter,
    device: str = "auto",
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> list[tuple[Video, str]]:
    """Store each representation of each video. Returns the bad videos, each with its cause."""
    wanted = _to_store(representations)
    plan = {
        video: missing
        for video in {video.sha256: video for video in videos}.values()
        if (missing := [each for each in wanted if not cache.has(each, video.sha256)])
    }
    if not plan:
        return []
    # The trial for a cluster is made here, where there may be no GPU.
    devices = _needed(plan)[0].devices("cpu" if cluster else device, reporter)
    causes: dict[Path, str] = {}
    with Pool(workers or thread_count(devices), devices) as pool, cache.workspace.staging():
        where = f"{cluster.address}. On this machine alone" if cluster else ", ".join(devices)
        _announce(cache, pool, plan, where, reporter)
        outcomes = (
            _fill_on_cluster(cache, plan, device, cluster) if cluster else _fill(cache, plan, pool)
        )
        with closing(outcomes), reporter.bar(_names(plan), len(plan)) as advance:
            for outcome in outcomes:
                if outcome:
                    causes[outcome.path] = outcome.cause
                advance(f"{len(causes)} failed" if causes else "")
    by_content = {video.sha256: causes[video.path] for video in plan if video.path in causes}
    return [(video, by_content[video.sha256]) for video in videos if video.sha256 in by_content]


def worth_storing(
    cache: Cache, bulky: Representation, videos: Sequence[Video], reporter: Reporter
) -> bool:
    """Its costly sources must be in the cache."""
    if not (plan := {video: [bulky] for video in videos if not cache.has(bulky, video.sha256)}):
        return True
    with Pool(thread_count(["cpu"]), ["cpu"]) as pool:
        if not (cost := estimate(cache, pool, plan)):
            return False
    size = int(cost.size_bytes * len(videos) / len(plan))
    if size <= min(bulky.max_stored_bytes or 0, shutil.disk_usage(cache.workspace.root).free / 4):
        return True
    reporter.note(
        f"Raw {bulky.name} descriptors would take about {decimal(size)}, so they are streamed."
        f" A pass over them takes about {duration_text(cost.seconds)}."
    )
    return False


def bad_videos_error(bad: Sequence[tuple[Video, str]], total: int, remedy: str) -> InputError:
    lines = [str(VideoError(video.path, cause)) for video, cause in bad]
    summary = f"{len(bad):,} of {total:,} videos failed, and the rest are cached. {remedy}"
    return InputError("\n".join([*lines, summary]))
