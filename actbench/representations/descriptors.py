"""A video's local descriptors, a sample of them, and their encoding by fitted codebooks."""

import hashlib
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from inspect import GEN_CREATED, getgeneratorstate
from itertools import accumulate, pairwise

import numpy as np

from actbench._utils.arrays import Array, Bytes
from actbench.features.codebooks import Codebook
from actbench.features.descriptors import Channel, get_descriptor
from actbench.representations.base import NOT_IN_KEY, Job, Representation, Summary
from actbench.representations.flow import to_pixels
from actbench.representations.frames import GreyFrames

# Trajectories take minutes to find again. Windows cost little more than reading them would.
_TRAJECTORIES, _MAX_TRAJECTORY_BYTES = ("dt", "idt"), 4_000_000_000
_ROWS_PER_BATCH = 2048


def columns_of(channels: Sequence[Channel]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate((c.width for c in channels), initial=0))]


@dataclass(frozen=True)
class Descriptors(Representation):
    """Blocks of any number of descriptors, each as the bytes of uint8 (n, width)."""

    version = 1
    opaque = True
    trial_frames = 33
    kind: str
    flow: Representation | None  # None for those of frames alone
    frames: GreyFrames = field(default_factory=GreyFrames)

    @property
    def name(self) -> str:
        return self.kind

    @property
    def source(self) -> Representation:
        return self.flow or self.frames

    @property
    def max_stored_bytes(self) -> int:
        return _MAX_TRAJECTORY_BYTES if self.kind in _TRAJECTORIES else 0

    @property
    def width(self) -> int:
        return get_descriptor(self.kind).width

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        assert job.frames
        steps = min(job.frames, job.frame_limit or job.frames) - 1

        def frames() -> Generator[Array, None, None]:
            yield from job.stream(self.frames) if self.flow else items

        flows = map(to_pixels, items) if self.flow else iter(())
        yield from map(np.ravel, get_descriptor(self.kind).describe(grey := frames(), flows, steps))
        # A decoder that is left before its video's end must be replaced.
        if getgeneratorstate(grey) != GEN_CREATED:
            for _ in grey:
                pass


@dataclass(frozen=True)
class DescriptorSummary(Summary):
    trial_frames = Descriptors.trial_frames
    of: Descriptors

    @property
    def source(self) -> Representation:
        return self.of

    def batches(self, items: Iterator[Array]) -> Iterator[Bytes]:
        """At least one, which may be empty."""
        waiting = [np.empty((0, self.of.width), np.uint8)]
        for item in items:
            if sum(map(len, waiting)) >= _ROWS_PER_BATCH:
                yield np.concatenate(waiting)
                waiting.clear()
            waiting.append(item.reshape(-1, self.of.width))
        yield np.concatenate(waiting)


@dataclass(frozen=True)
class Sample(DescriptorSummary):
    """The bytes of up to `count` descriptors, drawn evenly from all, in random order."""

    version = 1
    opaque = True
    count: int

    @property
    def name(self) -> str:
        return "sample"

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        random, lots, kept = (
            np.random.default_rng(0),
            np.empty(0),
            np.empty((0, self.of.width), np.uint8),
        )
        for batch in self.batches(items):
            lots = np.concatenate([lots, random.random(len(batch))])
            lowest = np.argsort(lots)[: self.count]
            lots, kept = lots[lowest], np.concatenate([kept, batch])[lowest]
        yield kept.ravel()


@dataclass(frozen=True)
class Encoding(DescriptorSummary):
    """float16 (features,): each channel's bag of words or Fisher vector, joined."""

    version = 1
    codebooks: Sequence[Codebook] = field(compare=False, metadata=NOT_IN_KEY)
    codebooks_sha256: str

    @classmethod
    def by(cls, descriptors: Descriptors, codebooks: Sequence[Codebook]) -> "Encoding":
        numbers = b"".join(
            array.tobytes() for each in codebooks for array in each.arrays().values()
        )
        return cls(descriptors, codebooks, hashlib.sha256(numbers).hexdigest())

    @property
    def name(self) -> str:
        return "bow" if self.codebooks[0].variances is None else "fv"

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        channels = list(
            zip(self.codebooks, columns_of(get_descriptor(self.of.kind).channels), strict=True)
        )
        tallies = [np.zeros(())] * len(channels)
        for batch in self.batches(items):
            tallies = [
                t + book.tally(batch[:, c]) for t, (book, c) in zip(tallies, channels, strict=True)
            ]
        vectors = [book.vector(tally) for book, tally in zip(self.codebooks, tallies, strict=True)]
        yield np.concatenate(vectors).astype(np.float16)
