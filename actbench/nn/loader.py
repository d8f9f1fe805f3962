"""Batches of views. Each sample has its own seed, so any process can make any step."""

import math
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from actbench._utils.arrays import Array
from actbench._utils.devices import core_count
from actbench._utils.progress import Reporter
from actbench.errors import ActbenchError
from actbench.nn.sampling import FrameSequence, Sampler

_ORDER, _SAMPLE = range(2)
_MAX_WORKERS, _SAMPLES_PER_PIECE = 24, 16
_SHARED_MEMORY = Path("/dev/shm")


@lru_cache(maxsize=8)
def _epoch_order(seed: int, epoch: int, count: int) -> Array:
    return np.random.default_rng([seed, _ORDER, epoch]).permutation(count)


def worker_count(device: str, sampler: Sampler, reporter: Reporter) -> int:
    """Processes, since threads queue for the GIL. A network on the CPU has no core to spare."""
    if device == "cpu":
        return 0
    cores = core_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    workers, recipe = min(max(cores - 1, 1), _MAX_WORKERS), sampler.recipe
    views = recipe.segments * (2 * recipe.batch + 2 * workers * _SAMPLES_PER_PIECE)
    needed = views * sampler.channels * recipe.input_px**2
    if _SHARED_MEMORY.is_dir() and shutil.disk_usage(_SHARED_MEMORY).free < needed:
        reporter.note(
            f"Loading on one core, as {_SHARED_MEMORY} has under {needed / 1e6:,.0f} MB free."
            " In Docker, raise --shm-size."
        )
        return 0
    return workers


@dataclass(frozen=True)
class _Pieces(Dataset[Any]):
    make: Callable[[int], Any]
    count: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, number: int) -> Any:
        try:
            return self.make(number)
        except (ActbenchError, OSError) as error:
            return error  # torch would bury its message in a traceback


def _in_order(pieces: _Pieces, ahead: int, workers: int, device: str) -> Iterator[Any]:
    options: dict[str, Any] = {
        "num_workers": workers,
        "prefetch_factor": max(math.ceil(ahead / max(workers, 1)), 2),
        "multiprocessing_context": "spawn",
        "pin_memory": device.startswith("cuda"),
    }
    for piece in DataLoader(pieces, batch_size=None, **(options if workers else {})):
        if isinstance(piece, Exception):
            raise piece
        yield piece


def _joined(parts: Sequence[torch.Tensor], device: str) -> torch.Tensor:
    return torch.cat([part.to(device, non_blocking=True) for part in parts])


@dataclass(frozen=True)
class _Steps:
    """Some slots of some steps' batches, in pieces small enough to share out."""

    sampler: Sampler
    clips: Sequence[FrameSequence]
    labels: Array
    seed: int
    steps: range
    slots: range

    @property
    def pieces_per_step(self) -> int:
        return math.ceil(len(self.slots) / _SAMPLES_PER_PIECE)

    @cached_property
    def _by_class(self) -> list[Array]:
        return [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]

    def _sample(self, position: int) -> tuple[list[Array], int]:
        random = np.random.default_rng([self.seed, _SAMPLE, position])
        if self.sampler.recipe.balanced:
            index = random.choice(self._by_class[random.integers(len(self._by_class))])
        else:
            epoch, place = divmod(position, len(self.clips))
            index = _epoch_order(self.seed, epoch, len(self.clips))[place]
        return self.sampler.training_views(self.clips[index], random), int(self.labels[index])

    def piece(self, number: int) -> tuple[Array, Array]:
        step, part = divmod(number, self.pieces_per_step)
        first = self.steps[step] * self.sampler.recipe.batch
        slots = self.slots[part * _SAMPLES_PER_PIECE :][:_SAMPLES_PER_PIECE]
        views, labels = zip(*(self._sample(first + slot) for slot in slots), strict=True)
        return np.array(views), np.array(labels)


@dataclass(frozen=True)
class _TestStarts:
    sampler: Sampler
    clips: Sequence[FrameSequence]

    def piece(self, number: int) -> Array:
        clip, sample = divmod(number, self.sampler.recipe.test_samples)
        return np.stack(list(self.sampler.test_views(self.clips[clip], slice(sample, sample + 1))))


@dataclass(frozen=True)
class Loader:
    sampler: Sampler
    clips: Sequence[FrameSequence]
    device: str
    workers: int = 0

    def batches(
        self, labels: Array, seed: int, steps: range, slots: range
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Those slots of each step: uint8 (slots, segments, channels, px, px), and the labels."""
        work = _Steps(self.sampler, self.clips, labels, seed, steps, slots)
        each = work.pieces_per_step
        pieces = _in_order(_Pieces(work.piece, each * len(steps)), 2 * each, *self._where)
        for _ in steps:
            views, wanted = zip(*islice(pieces, each), strict=True)
            yield _joined(views, self.device), torch.cat(wanted)

    def views_to_test(self) -> Iterator[torch.Tensor]:
        """All the views of each clip in turn."""
        work, each = _TestStarts(self.sampler, self.clips), self.sampler.recipe.test_samples
        pieces = _in_order(_Pieces(work.piece, each * len(self.clips)), each, *self._where)
        for _ in self.clips:
            yield _joined(list(islice(pieces, each)), self.device)

    @property
    def _where(self) -> tuple[int, str]:
        return self.workers, self.device
