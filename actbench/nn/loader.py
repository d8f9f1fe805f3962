"""The views of clips as torch datasets, and batches of them on a device.

The DataLoader's workers load a batch in chunks, and write each into a slot of one shared array. New
shared memory for each chunk would cost more than making its samples.
"""

import math
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import cycle, islice
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch.utils.data import BatchSampler, DataLoader, Dataset

from actbench._utils.arrays import Array, Bytes
from actbench._utils.progress import Reporter
from actbench._utils.torch_utils import can_pin, upload
from actbench.errors import ActbenchError
from actbench.nn.sampling import FrameSequence, ViewSampler
from actbench.parallel import distributed
from actbench.parallel.devices import core_count

# These keep the random streams of one seed apart. The trainer's dropout has the next.
_ORDER_STREAM = 0
_SAMPLE_STREAM = 1

_MAX_WORKERS = 24
_SAMPLES_PER_CHUNK = 16
_MIN_BYTES_PER_WORKER = 10**9  # a core makes about that much in the time a worker takes to start
_SHARED_MEMORY = Path("/dev/shm")


@lru_cache(maxsize=8)
def _epoch_order(seed: int, epoch: int, clip_count: int) -> Array:
    return np.random.default_rng([seed, _ORDER_STREAM, epoch]).permutation(clip_count)


class TrainingDataset(Dataset[tuple[Bytes, int]]):
    """Every sample of a whole training, in order: its views, one for each segment, and its label.

    A sample depends on the seed and its index alone. So any process can make any step's batch,
    and a resumed run sees the same ones.
    """

    def __init__(
        self, sampler: ViewSampler, clips: Sequence[FrameSequence], labels: Array, seed: int
    ) -> None:
        self.sampler = sampler
        self._clips = clips
        self._labels = labels
        self._seed = seed
        self._clips_by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)]

    def __len__(self) -> int:
        recipe = self.sampler.recipe
        return recipe.step_count(len(self._clips)) * recipe.batch

    def __getitem__(self, index: int) -> tuple[Bytes, int]:
        rng = np.random.default_rng([self._seed, _SAMPLE_STREAM, index])
        if self.sampler.recipe.balanced:
            candidates = self._clips_by_class[rng.integers(len(self._clips_by_class))]
            chosen = rng.choice(candidates)
        else:
            epoch, position = divmod(index, len(self._clips))
            chosen = _epoch_order(self._seed, epoch, len(self._clips))[position]
        return self.sampler.training_views(self._clips[chosen], rng), int(self._labels[chosen])


class EvaluationDataset(Dataset[tuple[Bytes, int]]):
    """The test views at each start of the first clip, then those of the second, and so on.

    Each comes with its clip's number, where a training sample has its label.
    """

    def __init__(self, sampler: ViewSampler, clips: Sequence[FrameSequence]) -> None:
        self.sampler = sampler
        self._clips = clips

    def __len__(self) -> int:
        return len(self._clips) * self.sampler.recipe.test_samples

    def __getitem__(self, index: int) -> tuple[Bytes, int]:
        clip, sample = divmod(index, self.sampler.recipe.test_samples)
        return self.sampler.test_views(self._clips[clip], sample), clip


Samples = TrainingDataset | EvaluationDataset


def worker_count(device: str, sampler: ViewSampler, reporter: Reporter) -> int:
    """Return how many processes should load views. A network on the CPU has no core to spare."""
    if device == "cpu":
        return 0
    cores = core_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    workers = min(max(cores - 1, 1), _MAX_WORKERS)
    samples_in_flight = 2 * (sampler.recipe.batch + (workers + 1) * _SAMPLES_PER_CHUNK)
    needed_bytes = samples_in_flight * sampler.recipe.segments * math.prod(sampler.view_shape)
    if _SHARED_MEMORY.is_dir() and shutil.disk_usage(_SHARED_MEMORY).free < needed_bytes:
        reporter.note(
            f"Loading on one core, as {_SHARED_MEMORY} has under {needed_bytes / 1e6:,.0f} MB free."
            " In Docker, raise --shm-size."
        )
        return 0
    return workers


@dataclass(frozen=True)
class Loader:
    """Loads views onto `device`, in up to `workers` processes or, with none, in this one."""

    device: str
    workers: int = 0

    def training_batches(
        self, dataset: TrainingDataset, first_step: int = 0
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Yield this process's share of each step's batch, from `first_step` on.

        The views are uint8 (n, segment, time, channel, height, width), and the labels (n,).
        """
        batch_size = dataset.sampler.recipe.batch
        indices = range(first_step * batch_size, len(dataset))
        share = slice(distributed.rank(), None, distributed.world_size())
        batches = (batch[share] for batch in BatchSampler(indices, batch_size, drop_last=False))
        size = len(range(batch_size)[share])
        count = len(indices) // batch_size
        for views, labels in self._load(dataset, batches, count, size, _SAMPLES_PER_CHUNK):
            yield views, upload(torch.tensor(labels), self.device)

    def evaluation_batches(self, dataset: EvaluationDataset) -> Iterator[torch.Tensor]:
        """Yield all the test views of each clip, as uint8 (n, time, channel, height, width)."""
        size = dataset.sampler.recipe.test_samples
        batches = BatchSampler(range(len(dataset)), size, drop_last=False)
        for views, _ in self._load(dataset, batches, len(batches), size, chunk_size=1):
            yield views.flatten(0, 1)

    def _load(
        self, dataset: Samples, batches: Iterable[list[int]], count: int, size: int, chunk_size: int
    ) -> Iterator[tuple[torch.Tensor, list[int]]]:
        """Yield the views and labels of `count` batches, which each have `size` samples."""
        if count == 0:
            return
        example = torch.from_numpy(dataset[0][0])
        workers = min(self.workers, count * size * example.nbytes // _MIN_BYTES_PER_WORKER)
        chunks_per_batch = math.ceil(size / chunk_size)
        ahead = max(math.ceil(2 * chunks_per_batch / max(workers, 1)), 2)  # for each worker
        # One slot more than the workers can be asked for, which is the one being read.
        slots = example.new_empty(workers * ahead + 1, min(chunk_size, size), *example.shape)
        chunks = (chunk for batch in batches for chunk in BatchSampler(batch, chunk_size, False))
        requests = zip(cycle(range(len(slots))), chunks)
        loaded = _start_loading(_SlotWriter(dataset, slots), requests, workers, ahead)
        for _ in range(count):
            views = example.new_empty(size, *example.shape, pin_memory=can_pin(self.device))
            labels: list[int] = []
            for chunk in islice(loaded, chunks_per_batch):
                if isinstance(chunk, Exception):
                    raise chunk
                slot, new = chunk
                views[len(labels) : len(labels) + len(new)].copy_(slots[slot, : len(new)])
                labels += new
            yield upload(views, self.device), labels


@dataclass(frozen=True)
class _SlotWriter(Dataset[Any]):
    """Writes the views of some samples to a slot, and returns the slot and their labels."""

    dataset: Samples
    slots: torch.Tensor

    def __getitem__(self, request: tuple[int, list[int]]) -> tuple[int, list[int]] | Exception:
        slot, indices = request
        labels = []
        try:
            for place, index in zip(self.slots[slot].numpy(), indices, strict=False):
                place[...], label = self.dataset[index]
                labels.append(label)
        except (ActbenchError, OSError) as error:  # DataLoader would bury it in a traceback
            return error
        return slot, labels


def _start_loading(
    writer: _SlotWriter, requests: Iterable[tuple[int, list[int]]], workers: int, ahead: int
) -> Iterator[Any]:
    """Return the writer's answers to the requests, in order."""
    if not workers:
        return map(writer.__getitem__, requests)
    pickled = torch.frombuffer(bytearray(cloudpickle.dumps(writer.dataset)), dtype=torch.uint8)
    shared: Any = _SentInSharedMemory(pickled.share_memory_(), writer.slots.share_memory_())
    with _main_hidden():
        loader = DataLoader(
            shared,
            batch_size=None,
            sampler=requests,
            num_workers=workers,
            prefetch_factor=ahead,
            multiprocessing_context="spawn",
        )
        return iter(loader)


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep the processes that are spawned meanwhile from running the user's script again."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _unpickle_writer(pickled: torch.Tensor, slots: torch.Tensor) -> _SlotWriter:
    return _SlotWriter(cloudpickle.loads(pickled.numpy().tobytes()), slots)


@dataclass(frozen=True)
class _SentInSharedMemory:
    """Arrives in a worker as a `_SlotWriter`, with any classes from the user's script.

    Sent through the pipe, a dataset of over 64 kB would make each worker wait for the one before
    to import torch (pytorch/pytorch#131931).
    """

    pickled: torch.Tensor
    slots: torch.Tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_writer, (self.pickled, self.slots)
