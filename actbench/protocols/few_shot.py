"""Few-shot and base-to-novel training (Ni et al., 2022; Rasheed et al., 2023)."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from actbench._utils.arrays import Array
from actbench._utils.progress import pluralise
from actbench._utils.records import digest
from actbench.datasets.manifest import Manifest, Split
from actbench.datasets.spec import PaperList, load_papers
from actbench.errors import InputError
from actbench.metrics.base import Metric, VideoMean
from actbench.metrics.row import Row
from actbench.protocols.base import EvalSplit, Protocol
from actbench.protocols.registry import register
from actbench.runs.record import Run

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset
    from actbench.datasets.paper_lists import Listed

Seed = Annotated[int, Field(ge=0, lt=2**32, description="Of the draws")]
Lists = Annotated[
    Literal["papers", "drawn"],
    Field(description="papers takes their lists where a dataset has them, and draws elsewhere"),
]
_PAPERS_SHOTS = 16
_PAPERS_DRAWS = 3


def paper_list(dataset: "Dataset", name: str, lists: str) -> PaperList | None:
    """Return a paper's list, if the dataset has one of that name and the user wants it."""
    if lists != "papers" or dataset.manifest.own:
        return None
    return load_papers(dataset.name).lists.get(name)


def listed_videos(dataset: "Dataset", wanted: PaperList, training_only: bool = True) -> "Listed":
    """Return what a paper's list names. Reading results never needs the downloader."""
    from actbench.datasets.paper_lists import read_list

    return read_list(dataset, wanted, training_only)


@dataclass(frozen=True)
class Draws(Protocol):
    """A protocol with several draws of k training videos a class from each of a dataset's splits.

    They are numbered split by split, so with 3 draws the number 4 is the first draw from split 2.
    """

    split_noun = "draw"

    k: Annotated[int, Field(ge=1, le=100_000, description="Training videos a class")] = 16
    draws: Annotated[int, Field(ge=1, le=100, description="From each split")] = 3
    seed: Seed = 0
    lists: Lists = "papers"

    @abstractmethod
    def paper_lists(self, dataset: "Dataset") -> list[PaperList]:
        """Return any draws of the papers from split 1, which take the place of all others."""

    def _split_and_draw(self, number: int) -> tuple[int, int]:
        split, draw = divmod(number - 1, self.draws)
        return split + 1, draw + 1

    def split_numbers(self, dataset: "Dataset") -> Sequence[int]:
        count = len(self.paper_lists(dataset)[: self.draws]) or self.draws * len(dataset.splits)
        return range(1, count + 1)

    def dataset_split(self, dataset: "Dataset", number: int) -> int:
        return self._split_and_draw(number)[0]

    def split_title(self, number: int, classes: Sequence[str]) -> str:
        split, draw = self._split_and_draw(number)
        return f"split {split}, draw {draw}"

    def drawn(self, dataset: "Dataset", number: int, classes: Collection[str]) -> tuple[str, ...]:
        """Return k training videos of each of those classes. A larger k adds to a smaller one's."""
        split, draw = self._split_and_draw(number)
        ids = sorted(
            dataset.splits[split].train,
            key=lambda video_id: digest([self.seed, split, draw, video_id]),
        )
        by_class = defaultdict(list)
        for video_id in ids:
            by_class[dataset.classes[dataset.videos[video_id].label]].append(video_id)
        return tuple(video_id for name in classes for video_id in by_class[name][: self.k])

    def notes(self, dataset: "Dataset") -> list[str]:
        if lists := self.paper_lists(dataset):
            return [f"{self.full_name} trains on {lists[0].paper}'s lists, from split 1."]
        for number, split in dataset.splits.items():
            sizes = Counter(dataset.videos[video_id].label for video_id in split.train)
            short = sum(sizes[label] < self.k for label in range(len(dataset.classes)))
            if short:
                return [
                    f"{short} of {len(dataset.classes)} classes have fewer than {self.k} training"
                    f" videos in split {number}, and give all that they have."
                ]
        return []


def _fewer_shots(k: int, row: Row, classes: Sequence[str]) -> str:
    """Return how many videos of those classes a row trained on, in words, if some had under k."""
    counts = [
        sum(video_id.startswith(f"{name}/") for video_id in training_ids)
        for training_ids in {run.record.training_ids for run in row.runs}
        for name in classes
    ]
    if min(counts) >= k:
        return ""
    if min(counts) == max(counts):
        return f"only {pluralise(counts[0], 'training video')} a class"
    return f"only {min(counts):,} to {max(counts):,} training videos a class"


@register
@dataclass(frozen=True)
class FewShot(Draws):
    """Trains on k of a split's training videos a class, and scores all its test videos."""

    name = "few-shot"
    summary = "Training on k videos of each class"
    always_named = ("k",)

    def paper_lists(self, dataset: "Dataset") -> list[PaperList]:
        found = paper_list(dataset, f"few-shot-{self.k}", self.lists)
        return [found] if found else []

    def split(self, dataset: "Dataset", number: int) -> EvalSplit:
        if lists := self.paper_lists(dataset):
            train = listed_videos(dataset, lists[0]).ids
        else:
            train = self.drawn(dataset, number, dataset.classes)
        test = dataset.splits[self.dataset_split(dataset, number)].test
        return EvalSplit([Split(train, test)])

    def shortfall(self, row: Row, manifest: Manifest | None) -> str:
        return _fewer_shots(self.k, row, row.record.classes)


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
        return _fewer_shots(self.k, row, classes[: _base_count(classes)])

    def metrics(self) -> dict[str, Metric]:
        metrics = (_BASE, _NOVEL, _HarmonicMean("harmonic mean", "harmonic mean"))
        return {metric.name: metric for metric in metrics}
