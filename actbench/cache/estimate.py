"""The time and disk that a build will take, from a trial on the start of a few videos."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache as remember
from statistics import fmean

from actbench._utils.arrays import Array, nearest_indices
from actbench.cache.pool import Pool
from actbench.cache.store import Cache
from actbench.cache.zarr_writer import compress
from actbench.datasets.manifest import Video
from actbench.errors import VideoError
from actbench.representations.base import Job, Representation

_SAMPLED_VIDEOS = 24
_ENOUGH_TO_REFUSE = 8  # sampled videos
_GPU_TRIAL_FRAMES = 65


@dataclass(frozen=True)
class Cost:
    """The expected time and disk."""

    seconds: float
    size_bytes: float
    min_bytes: float = 0  # low enough to refuse a job by


def _extrapolated(
    cache: Cache, missing: Sequence[Representation], video: Video, job: Job, max_frames: int
) -> Cost:
    """Return the cost of the whole video, from a trial on its first frames."""
    frames = video.frames or (video.survey and video.survey.expected_frames(video.reading))
    frames = frames or job.decoder.probe(job.path).declared_frames
    # The file's first frames stand for a segment, which may lie hours into it.
    job = replace(job, reading=replace(job.reading, segment=None), shared_frames=None)
    tried = max(min(max_frames, frames), 2)

    @remember
    def items(representation: Representation | None) -> list[Array]:
        if representation is None:
            return []
        if cache.has(representation, video.sha256):
            stored = cache.open(representation, video.sha256)
            return list(stored.items(0, min(representation.length(tried), len(stored))))
        brief = replace(job, frame_limit=tried, stream=lambda other: iter(items(other)))
        return list(representation.compute(iter(items(representation.source)), brief))

    start = time.perf_counter()
    size = 0.0
    for each in missing:
        written = sum(len(compress(item, each.opaque)) for item in each.storable(items(each)))
        size += written * each.length(frames) / each.length(tried)
    elapsed = time.perf_counter() - start
    costliest = missing[0]
    seconds = elapsed * costliest.effort(frames) / costliest.effort(tried)
    return Cost(seconds=seconds, size_bytes=size)


def estimate(
    cache: Cache, pool: Pool, plan: Mapping[Video, Sequence[Representation]]
) -> Cost | None:
    """Return the cost of computing what each video lacks, or None if all sampled ones are bad."""
    warm: set[int] = set()

    def trial(video: Video, job: Job) -> Cost:
        if id(job.decoder) not in warm:  # the build will not start a decoder, or compile kernels
            _extrapolated(cache, plan[video], video, job, max_frames=2)
            warm.add(id(job.decoder))
        frames = _GPU_TRIAL_FRAMES
        if job.device == "cpu":
            frames = max(each.trial_frames for each in plan[video])
        return _extrapolated(cache, plan[video], video, job, max_frames=frames)

    videos = list(plan)
    longest = max(each.trial_frames for each in plan[videos[0]])
    max_count = _SAMPLED_VIDEOS if longest <= Representation.trial_frames else _ENOUGH_TO_REFUSE
    count = min(max_count, math.ceil(len(videos) / 4))
    sample = [videos[index] for index in nearest_indices(len(videos), count)]
    costs = [cost for cost in pool.each(trial, sample) if not isinstance(cost, VideoError)]
    if not costs:
        return None
    sizes = sorted(cost.size_bytes for cost in costs)
    lower_quartile = sizes[len(sizes) // 4]
    serial_seconds = fmean(cost.seconds for cost in costs) * len(videos)
    return Cost(
        seconds=serial_seconds / pool.side_by_side(len(videos)),
        size_bytes=fmean(sizes) * len(videos),
        min_bytes=lower_quartile * len(videos) if len(sizes) >= _ENOUGH_TO_REFUSE else 0,
    )
