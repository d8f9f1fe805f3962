"""The time and disk that a build will take, from a trial on the start of a few videos."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache as remember
from statistics import fmean

from actbench.arrays import Array, nearest_indices
from actbench.datasets.manifest import Video
from actbench.errors import VideoError
from actbench.representations.base import Job, Representation
from actbench.representations.cache import Cache
from actbench.representations.pool import Pool
from actbench.representations.shards import compress

_SAMPLED_VIDEOS, _ENOUGH_TO_REFUSE = 24, 8
_CPU_TRIAL_FRAMES, _GPU_TRIAL_FRAMES = 5, 65


@dataclass(frozen=True)
class Cost:
    seconds: float
    size_bytes: float
    least_bytes: float = 0  # low enough to refuse a job by


def _cost_an_item(
    cache: Cache, missing: Sequence[Representation], video: Video, job: Job, frames: int
) -> Cost:
    @remember
    def items(representation: Representation | None) -> list[Array]:
        if representation is None:
            return []
        if cache.has(representation, video.sha256):
            stored = cache.open(representation, video.sha256)
            return list(stored.items(0, min(frames, len(stored))))
        sources = iter(items(representation.source))
        return list(representation.compute(sources, replace(job, frame_limit=frames)))

    start = time.perf_counter()
    size = sum(fmean(len(compress(item, each.opaque)) for item in items(each)) for each in missing)
    return Cost((time.perf_counter() - start) / len(items(missing[0])), size)


def estimate(
    cache: Cache, pool: Pool, plan: Mapping[Video, Sequence[Representation]]
) -> Cost | None:
    """None if every sampled video is bad."""

    def trial(video: Video, job: Job) -> Cost:
        # The first call starts the decoder and compiles the kernels, which the build will not.
        _cost_an_item(cache, plan[video], video, job, 2)
        frames = _CPU_TRIAL_FRAMES if job.device == "cpu" else _GPU_TRIAL_FRAMES
        unit = _cost_an_item(cache, plan[video], video, job, frames)
        items = plan[video][0].length(video.frames or job.decoder.count_roughly(job.path))
        return Cost(unit.seconds * items, unit.size_bytes * items)

    videos = list(plan)
    count = min(_SAMPLED_VIDEOS, -(-len(videos) // 4))
    sample = [videos[index] for index in nearest_indices(len(videos), count)]
    costs = [cost for cost in pool.each(trial, sample) if not isinstance(cost, VideoError)]
    if not costs:
        return None
    sizes = sorted(cost.size_bytes for cost in costs)
    return Cost(
        fmean(cost.seconds for cost in costs) * len(videos) / pool.side_by_side(len(videos)),
        fmean(sizes) * len(videos),
        sizes[len(sizes) // 4] * len(videos) if len(sizes) >= _ENOUGH_TO_REFUSE else 0,
    )
