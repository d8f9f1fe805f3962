"""Training on half of the classes, and testing on each half apart (Rasheed et al., 2023)."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.records import digest
from actbench.datasets.manifest import Manifest, Split
from actbench.datasets.spec import PaperList
from actbench.errors import InputError
from actbench.metrics.base import Metric, VideoMean
from actbench.metrics.row import Row
from actbench.protocols.base import EvalSplit
from actbench.protocols.draws import Draws, listed_videos, paper_list
from actbench.protocols.few_shot import fewer_shots
from actbench.protocols.registry import register
from actbench.runs.record import Run

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset

_PAPERS_SHOTS = 16
_PAPERS_DRAWS = 3


def _base_count(classes: Sequence[str]) -> int:
    """Return how many classes are base ones. In a split and in its runs they come first."""
    return (len(classes) + 1) // 2


@dataclass(frozen=True)
class _TwoSides(EvalSplit):
    def candidates(self, fold: int, label: int) -> Sequence[int]:
        base = _base_count(self.classes)
        return range(base) if label < base else range(base, len(self.classes))


def _correct_on(base: bool, run: Run) -> Array:
    is_base = run.labels < _base_count(run.record.classes)
    return np.where(is_base == base, run.correct, np.nan)


_BASE = VideoMean("base", "base accuracy", partial(_correct_on, True))
_NOVEL = VideoMean("novel", "novel accuracy", partial(_correct_on, False))


def _harmonic_mean(first: Array | float, second: Array | float) -> Array:
    return np.asarray(2 * first * second / np.maximum(first + second, np.finfo(float).tiny))


class _HarmonicMean(Metric):
    def __call__(self, run: Run) -> float:
        return float(_harmonic_mean(_BASE(run), _NOVEL(run)))

    def without_each(self, run: Run, groups: Array) -> Array:
        return _harmonic_mean(_BASE.without_each(run, groups), _NOVEL.without_each(run, groups))


@register
@dataclass(frozen=True)
class BaseToNovel(Draws):
    """Trains on k videos of each base class. A test video chooses among its own half's classes."""

    name = "base-to-novel"
    summary = "Training on half of the classes, and testing on each half"
    limits_candidates = True

    def paper_lists(self, dataset: "Dataset") -> list[PaperList]:
        if self.k != _PAPERS_SHOTS:
            return []
        names = (f"base-{draw}" for draw in range(1, _PAPERS_DRAWS + 1))
        return list(filter(None, (paper_list(dataset, name, self.lists) for name in names)))

    def _base_classes(self, dataset: "Dataset") -> Sequence[str]:
        """Return the paper's, or else the larger half of the classes, as the paper chose them."""
        if first := paper_list(dataset, "base-1", self.lists):
            return listed_videos(dataset, first).classes
        sizes = Counter(dataset.classes[video.label] for video in dataset.videos.values())
        by_size = sorted(dataset.classes, key=lambda c: (-sizes[c], digest([self.seed, c])))
        return by_size[: _base_count(by_size)]

    def split(self, dataset: "Dataset", number: int) -> EvalSplit:
        if len(dataset.classes) < 4:
            raise InputError(f"base-to-novel needs 4 classes, and has {len(dataset.classes)}.")
        base = self._base_classes(dataset)
        if lists := self.paper_lists(dataset):
            train = listed_videos(dataset, lists[number - 1]).ids
        else:
            train = self.drawn(dataset, number, base)
        test = dataset.splits[self.dataset_split(dataset, number)].test
        base_first = sorted(dataset.classes, key=lambda name: name not in base)
        return _TwoSides([Split(train, test)], base_first)

    def shortfall(self, row: Row, manifest: Manifest | None) -> str:
        classes = row.record.classes
        return fewer_shots(self.k, row, classes[: _base_count(classes)])

    def metrics(self) -> dict[str, Metric]:
        metrics = (_BASE, _NOVEL, _HarmonicMean("harmonic mean", "harmonic mean"))
        return {metric.name: metric for metric in metrics}
