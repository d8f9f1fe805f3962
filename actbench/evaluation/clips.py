"""Videos as a method gets them: their inputs, and nothing that tells their class."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from actbench.arrays import Array, Pick, nearest_indices
from actbench.datasets.manifest import Video
from actbench.methods.contract import Clip, Context
from actbench.representations.base import Representation
from actbench.representations.builder import build
from actbench.representations.cache import Cache
from actbench.spread.cluster import Cluster

Inputs = Mapping[str, Representation]


def build_inputs(
    cache: Cache,
    inputs: Iterable[Representation],
    videos: Sequence[Video],
    context: Context,
    cluster: Cluster | None = None,
) -> list[tuple[Video, str]]:
    """Returns the bad videos of the first input that has any, each with its cause."""
    for each in inputs:
        if bad := build(
            cache, [each.stored_form], videos, context.reporter, context.device, cluster=cluster
        ):
            return bad
    return []


@dataclass(frozen=True)
class _Reader:
    cache: Cache
    sha256: str
    inputs: Inputs

    def __call__(
        self, name: str, start: int | None = None, stop: int | None = None, pick: Pick | None = None
    ) -> Array:
        return self.cache.read(self.inputs[name], self.sha256, start, stop, pick)


@dataclass(frozen=True)
class _PaddedReader:
    """As if frames of the video had been repeated, so that nothing moves between the copies."""

    plain: _Reader
    frames: int
    padded_frames: int

    def __call__(
        self, name: str, start: int | None = None, stop: int | None = None, pick: Pick | None = None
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
