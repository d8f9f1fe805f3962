"""Batches from threads. Each sample has its own seed, so any process can make any step."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import TypeVar

import numpy as np
import torch

from actbench.arrays import Array
from actbench.machine import core_count
from actbench.streams.sampling import Items, Sampler

T = TypeVar("T")

_ORDER, _SAMPLE = range(2)
_MOST_THREADS, _TEST_CLIPS_AHEAD = 32, 8


@lru_cache(maxsize=8)
def _epoch_order(seed: int, epoch: int, count: int) -> Array:
    return np.random.default_rng([seed, _ORDER, epoch]).permutation(count)


def _early(items: Iterable[T], ahead: int) -> Iterator[T]:
    """Take each item `ahead` turns before it is yielded."""
    waiting: deque[T] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > ahead:
            yield waiting.popleft()
    yield from waiting


@contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(min(core_count(), _MOST_THREADS))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


class Loader:
    """It works ahead only for a GPU. A network on the CPU has no core to spare."""

    def __init__(
        self, sampler: Sampler, clips: Sequence[Items], labels: Array, seed: int, device: str
    ) -> None:
        self._sampler, self._clips, self._labels = sampler, clips, labels
        self._seed, self._device = seed, device
        self._by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)]

    def _fill(self, position: int, out: Array) -> int:
        random = np.random.default_rng([self._seed, _SAMPLE, position])
        if self._sampler.recipe.balanced:
            index = random.choice(self._by_class[random.integers(len(self._by_class))])
        else:
            epoch, place = divmod(position, len(self._clips))
            index = _epoch_order(self._seed, epoch, len(self._clips))[place]
        for segment, view in enumerate(self._sampler.training_views(self._clips[index], random)):
            out[segment] = view
        return int(self._labels[index])

    def batches(self, steps: range, slots: range) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Those slots of each step: uint8 (slots, segments, channels, px, px), and the labels."""
        recipe = self._sampler.recipe
        shape = (len(slots), recipe.segments, self._sampler.channels, *[recipe.input_px] * 2)

        def begin(step: int) -> tuple[torch.Tensor, list[Future[int]]]:
            views = torch.empty(
                shape, dtype=torch.uint8, pin_memory=self._device.startswith("cuda")
            )
            jobs = zip((step * recipe.batch + slot for slot in slots), views.numpy(), strict=True)
            return views, [pool.submit(self._fill, position, out) for position, out in jobs]

        with _threads() as pool:
            for views, labels in _early(map(begin, steps), ahead=2 * (self._device != "cpu")):
                yield views, torch.tensor([label.result() for label in labels])


def views_to_test(sampler: Sampler, clips: Sequence[Items], device: str) -> Iterator[torch.Tensor]:
    def stacked(clip: Items) -> torch.Tensor:
        return torch.from_numpy(np.stack(list(sampler.test_views(clip))))

    with _threads() as pool:
        futures = (pool.submit(stacked, clip) for clip in clips)
        yield from (
            each.result() for each in _early(futures, _TEST_CLIPS_AHEAD * (device != "cpu"))
        )
