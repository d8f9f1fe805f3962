"""Videos as a method gets them: their inputs, and nothing that tells their class."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from actbench._utils.arrays import Array, Transform, nearest_indices
from actbench.cache.builder import bad_videos_error, build, worth_storing
from actbench.cache.store import Cache
from actbench.datasets.manifest import Video
from actbench.errors import InputError
from actbench.methods.base import Clip, Context
from actbench.parallel.cluster import Cluster
from actbench.representations.base import Representation

Inputs = Mapping[str, Representation]


def build_inputs(
    cache: Cache,
    inputs: Iterable[Representation],
    videos: Sequence[Video],
    context: Context,
    cluster: Cluster | None = None,
) -> list[tuple[Video, str]]:
    """Returns the bad videos of the first input that has any, each with its cause."""

    def built(wanted: Sequence[Representation]) -> list[tuple[Video, str]]:
        return build(cache, wanted, videos, context.reporter, context.device, cluster=cluster)

    for each in inputs:
        if each.max_stored_bytes is None:
            bad = built([each.stored_form])
        else:
            bad = built([each.source] if each.source and each.source.always_cache else [])
            if not bad and worth_storing(cache, each, videos, context.reporter):
                bad = built([each])
        if bad:
            return bad
    return []


@dataclass(frozen=True, repr=False)
class _Reader:
    cache: Cache
    sha256: str
    inputs: Inputs

    def __call__(
        self,
        name: str,
        start: int | None = None,
        stop: int | None = None,
        pick: Transform | None = None,
    ) -> Array:
        return self.cache.read(self.inputs[name], self.sha256, start, stop, pick)


@dataclass(frozen=True)
class _PaddedReader:
    """As if frames of the video had been repeated, so that nothing moves between the copies."""

    plain: _Reader
    frames: int
    padded_frames: int

    def __call__(
        self,
        name: str,
        start: int | None = None,
        stop: int | None = None,
        pick: Transform | None = None,
    ) -> Array:
        representation = self.plain.inputs[name]
        length, sources = representation.length, nearest_indices(self.frames, self.padded_frames)
        if length(self.frames) == length(self.frames + 1):  # a summary of the whole video
            return self.plain(name, start, stop, pick)
        if of_pairs := length(self.frames) < self.frames:
            moves = np.diff(sources)[start:stop] > 0
            sources = np.minimum(sources[:-1], self.frames - 2)
        sources = sources[start:stop]
        items: Array = self.plain(name, sources[0], sources[-1] + 1, pick)[sources - sources[0]]
        if of_pairs:
            items[~moves] = representation.motionless(items[0])
        return items


def make_clip(
    cache: Cache, sha256: str, frames: int, inputs: Inputs, padded_frames: int = 0
) -> Clip:
    reader = _Reader(cache, sha256, inputs)
    if padded_frames > frames:
        return Clip(padded_frames, _PaddedReader(reader, frames, padded_frames))
    return Clip(frames, reader)


def method_context(
    context: Context, inputs: Inputs, cache: Cache, videos: Sequence[Video]
) -> Context:
    """For a method whose clips are among those videos."""

    def derive(wanted: Representation, clips: Sequence[Clip]) -> Iterator[Array]:
        by_content = {video.sha256: video for video in videos}
        chosen = [by_content[clip.read.sha256] for clip in clips if isinstance(clip.read, _Reader)]
        if len(chosen) < len(clips):
            raise InputError("Handcrafted descriptors cannot be computed on padded clips.")
        with threadpool_limits(1):  # the builder gives each core a video
            if bad := build(cache, [wanted], chosen, context.reporter, context.device):
                raise bad_videos_error(bad, len(chosen), "Run `actbench verify`.")
        return (cache.read(wanted, video.sha256) for video in chosen)

    return replace(context, inputs=inputs, derive=derive)
