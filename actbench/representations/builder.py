"""Fills the cache: in parallel, atomically for each video, and only where something is missing."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.filesize import decimal

from actbench.arrays import Array
from actbench.datasets.manifest import Video
from actbench.errors import InputError, VideoError
from actbench.flow.solvers import thread_count
from actbench.progress import Reporter, counted, duration_text
from actbench.representations.base import Job, Representation
from actbench.representations.cache import Cache
from actbench.representations.estimate import estimate
from actbench.representations.pool import Pool
from actbench.representations.shards import write_array
from actbench.workspace import publish


def _to_store(representations: Sequence[Representation]) -> list[Representation]:
    """Those asked for and the costly ones on the way to them, each after its sources."""
    ordered: dict[Representation, None] = {}

    def visit(representation: Representation) -> None:
        if representation.source:
            visit(representation.source)
        if representation.costly or representation in representations:
            ordered[representation] = None

    for representation in representations:
        visit(representation)
    return list(ordered)


def _in_working_order(videos: Iterable[Video], workers: int) -> list[Video]:
    """Mixed, to keep the time left steady. Small files go last, so that workers end together."""
    by_size = sorted(videos, key=lambda video: video.stamp, reverse=True)
    cut = max(len(by_size) - 8 * workers, 0)
    return sorted(by_size[:cut], key=lambda video: video.sha256) + by_size[cut:]


def _stream(
    cache: Cache, representation: Representation, video: Video, job: Job
) -> Iterator[Array]:
    if cache.has(representation, video.sha256):
        stored = cache.open(representation, video.sha256)
        return stored.items(0, len(stored))
    if representation.source:
        return representation.compute(_stream(cache, representation.source, video, job), job)
    video.check_unchanged()
    return representation.compute(iter(()), job)


def _store(
    cache: Cache, representation: Representation, video: Video, job: Job, pool: Pool, staging: Path
) -> None:
    target = cache.path(representation, video.sha256)
    unfinished = staging / f"{representation.key}-{video.sha256}"
    write_array(
        unfinished,
        pool.until_stopped(_stream(cache, representation, video, job)),
        {"definition": representation.definition, **representation.made_by(job)},
        representation.opaque,
    )
    if target.exists() and not cache.has(representation, video.sha256):
        shutil.rmtree(target)
    publish(unfinished, target)


def build(
    cache: Cache,
    representations: Sequence[Representation],
    videos: Sequence[Video],
    reporter: Reporter,
    device: str = "auto",
    workers: int | None = None,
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
    needed = [each for each in wanted if any(each in missing for missing in plan.values())]
    names = ", ".join(each.name for each in needed)
    # The first is a source of the others, and so the costly one.
    devices = needed[0].devices(device, reporter)
    workers = workers or thread_count(devices)
    causes: dict[Path, str] = {}
    with cache.workspace.staging() as staging, Pool(workers, devices) as pool:

        def work(video: Video, job: Job) -> None:
            for representation in plan[video]:
                _store(cache, representation, video, job, pool, staging)

        if cost := estimate(cache, pool, plan):
            size, free = int(cost.size_bytes), shutil.disk_usage(staging).free
            if cost.least_bytes > free:
                raise InputError(
                    f"Computing {names} needs about {decimal(size)}, and {cache.workspace.root} has"
                    f" {decimal(free)} free. Free some, or move the workspace to a larger disk."
                )
            reporter.note(
                f"Computing {names} for {counted(len(plan), 'video')} on {', '.join(devices)}:"
                f" about {duration_text(cost.seconds)} and {decimal(size)} ({decimal(free)} free)."
            )
        with reporter.bar(names, len(plan)) as advance:
            for outcome in pool.each(work, _in_working_order(plan, workers)):
                if outcome:
                    causes[outcome.path] = outcome.cause
                advance(f"{len(causes)} failed" if causes else "")
    by_content = {video.sha256: causes[video.path] for video in plan if video.path in causes}
    return [(video, by_content[video.sha256]) for video in videos if video.sha256 in by_content]


def bad_videos_error(bad: Sequence[tuple[Video, str]], total: int, remedy: str) -> InputError:
    lines = [str(VideoError(video.path, cause)) for video, cause in bad]
    summary = f"{len(bad):,} of {total:,} videos failed, and the rest are cached. {remedy}"
    return InputError("\n".join([*lines, summary]))
