"""Batches of views on a device, from torch's DataLoader.

Workers load a batch in chunks. With a whole batch each, 24 of them would hold 12 GB of shared
memory for the `paper` recipe.
"""

import math
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import torch
from torch.utils.data import BatchSampler, DataLoader, Dataset, default_collate

from actbench._utils.devices import core_count
from actbench._utils.progress import Reporter
from actbench._utils.torch_devices import to_device
from actbench.errors import ActbenchError
from actbench.nn.datasets import EvaluationViews, TrainingViews
from actbench.nn.sampling import ViewSampler
from actbench.parallel import distributed

_MAX_WORKERS = 24
_SAMPLES_PER_CHUNK = 16
_SHARED_MEMORY = Path("/dev/shm")


def worker_count(device: str, sampler: ViewSampler, reporter: Reporter) -> int:
    """Return how many processes should load views. A network on the CPU has no core to spare."""
    if device == "cpu":
        return 0
    cores = core_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    workers = min(max(cores - 1, 1), _MAX_WORKERS)
    samples_in_flight = 2 * (sampler.recipe.batch + workers * _SAMPLES_PER_CHUNK)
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
    """Loads views onto `device`, in `workers` processes or, with none, in this one."""

    device: str
    workers: int = 0

    def training_batches(
        self, dataset: TrainingViews, first_step: int = 0
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Yield this process's share of each step's batch, from `first_step` on.

        The views are uint8 (n, segment, time, channel, height, width), and the labels (n,).
        """
        batch_size = dataset.sampler.recipe.batch
        indices = range(first_step * batch_size, len(dataset))
        batches = BatchSampler(indices, batch_size, drop_last=False)
        share = slice(distributed.rank(), None, distributed.world_size())
        chunks_per_step = math.ceil(len(range(batch_size)[share]) / _SAMPLES_PER_CHUNK)
        chunks = (
            chunk
            for batch in batches
            for chunk in BatchSampler(batch[share], _SAMPLES_PER_CHUNK, drop_last=False)
        )
        loaded = self._load(dataset, chunks, chunks_ahead=2 * chunks_per_step)
        for _ in range(len(batches)):
            views, labels = zip(*islice(loaded, chunks_per_step), strict=True)
            yield self._concatenate(views), self._concatenate(labels)

    def evaluation_batches(self, dataset: EvaluationViews) -> Iterator[torch.Tensor]:
        """Yield all the test views of each clip, as uint8 (n, time, channel, height, width)."""
        samples_per_clip = dataset.sampler.recipe.test_samples
        chunks = BatchSampler(range(len(dataset)), batch_size=1, drop_last=False)
        loaded = self._load(dataset, chunks, chunks_ahead=samples_per_clip)
        for _ in range(len(dataset) // samples_per_clip):
            yield self._concatenate(islice(loaded, samples_per_clip)).flatten(0, 1)

    def _load(
        self, dataset: Dataset[Any], chunks: Iterable[list[int]], chunks_ahead: int
    ) -> Iterator[Any]:
        """Yield the collated samples at each list of indices."""
        options: dict[str, Any] = {}
        if self.workers:
            options = {
                "num_workers": self.workers,
                "prefetch_factor": max(math.ceil(chunks_ahead / self.workers), 2),
                "multiprocessing_context": "spawn",
                "pin_memory": self.device.startswith("cuda"),
            }
        samples: Any = _ErrorsAsSamples(dataset)
        if self.workers:
            samples = _SentByValue(cloudpickle.dumps(samples))
        with _main_hidden() if self.workers else nullcontext():
            loaded = iter(DataLoader(samples, batch_sampler=chunks, collate_fn=_collate, **options))
        for chunk in loaded:
            if isinstance(chunk, Exception):
                raise chunk
            yield chunk

    def _concatenate(self, chunks: Iterable[torch.Tensor]) -> torch.Tensor:
        return torch.cat([to_device(chunk, self.device) for chunk in chunks])


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep the processes that are spawned meanwhile from running the user's script again."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@dataclass(frozen=True)
class _SentByValue:
    """Arrives in a worker as the pickled dataset, with any classes from the user's script."""

    pickled: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return cloudpickle.loads, (self.pickled,)


@dataclass(frozen=True)
class _ErrorsAsSamples(Dataset[Any]):
    """Returns a user's error in place of the sample, as DataLoader would bury it in a traceback."""

    dataset: Dataset[Any]

    def __getitem__(self, index: int) -> Any:
        try:
            return self.dataset[index]
        except (ActbenchError, OSError) as error:
            return error


def _collate(samples: list[Any]) -> Any:
    """Return the samples as a batch, or the first error among them."""
    for sample in samples:
        if isinstance(sample, Exception):
            return sample
    return default_collate(samples)
