"""N-way K-shot episodes, as in few-shot action recognition (Wang et al., 2023)."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from pydantic import Field

from actbench._utils.progress import pluralise
from actbench.datasets.folds import footage, joined_groups
from actbench.datasets.manifest import Split
from actbench.errors import InputError, abbreviate
from actbench.protocols.base import EvalSplit, Protocol
from actbench.protocols.few_shot import Lists, Seed, listed_videos, paper_list
from actbench.protocols.registry import register

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset, PreparedVideo

MAX_SCORES = 50_000_000
MAX_USES = 5_000_000  # of a video, as a support or a query

_MAX_TRIES = 1000

_Pool = Sequence["PreparedVideo"]  # of one class
_Sources = Mapping[str, Hashable]  # by id. No support may have that of a query


@dataclass(frozen=True)
class _Episodes(EvalSplit):
    reuses_videos: ClassVar[bool] = True

    labels: Sequence[Sequence[int]] = ()  # of each episode's classes

    def candidates(self, fold: int, label: int) -> Sequence[int]:
        return self.labels[fold]


@register
@dataclass(frozen=True)
class Episodes(Protocol):
    """Fits on a few support videos of a few classes, and labels a query of each, many times."""

    name = "episodes"
    summary = "Many small tasks of a few classes with a few videos each"
    split_noun = "set"
    always_named = ("ways", "shots")
    limits_candidates = True

    ways: Annotated[int, Field(ge=2, le=1000, description="Classes in an episode")] = 5
    shots: Annotated[int, Field(ge=1, le=1000, description="Support videos a class")] = 1
    count: Annotated[int, Field(ge=1, le=100_000, description="Of episodes")] = 10_000
    grouped: Annotated[
        bool, Field(description="No support shares a query's source. The papers let it")
    ] = True
    seed: Seed = 0
    lists: Lists = "papers"

    def split_numbers(self, dataset: "Dataset") -> Sequence[int]:
        return [1]

    def dataset_split(self, dataset: "Dataset", number: int) -> None:
        return None

    def split_title(self, number: int, classes: Sequence[str]) -> str:
        return f"{self.count:,} episodes"

    @property
    def marks(self) -> list[str]:
        return [self.full_name] if self.grouped else [self.full_name, "supports share sources"]

    def _sources(self, dataset: "Dataset") -> _Sources:
        """Return what keeps videos on one side. Those that overlap always stay together."""
        videos = dataset.manifest.videos
        return joined_groups(videos) if self.grouped else footage(videos)

    def _is_enough(self, pool: _Pool, sources: _Sources) -> bool:
        """Return whether some video of a class can be a query."""
        sizes = Counter(sources[video.id] for video in pool)
        return bool(pool) and len(pool) - min(sizes.values()) >= self.shots

    def _pools(self, dataset: "Dataset") -> dict[str, _Pool]:
        """Return the videos of each class: the papers' held-out classes, or else all."""
        listed = paper_list(dataset, "episodes", self.lists)
        classes = dataset.classes
        if listed:
            classes = listed_videos(dataset, listed, training_only=False).classes
        by_class = defaultdict(list)
        for _, video in sorted(dataset.videos.items()):
            by_class[dataset.classes[video.label]].append(video)
        return {name: by_class[name] for name in classes}

    def notes(self, dataset: "Dataset") -> list[str]:
        notes = []
        if listed := paper_list(dataset, "episodes", self.lists):
            notes.append(f"The episodes are on {listed.paper}'s held-out classes.")
        sources = self._sources(dataset)
        pools = self._pools(dataset)
        small = [name for name, pool in pools.items() if not self._is_enough(pool, sources)]
        if small:
            notes.append(
                f"Left out, with too few videos or sources for an episode: {abbreviate(small)}."
            )
        return notes

    def _episode(
        self, pools: Sequence[_Pool], sources: _Sources, random: np.random.RandomState
    ) -> Split | None:
        """Return an episode on these classes, or None if its queries leave too few supports."""
        shuffled = [map(pool.__getitem__, random.permutation(len(pool))) for pool in pools]
        queries = [next(videos) for videos in shuffled]
        barred = {sources[query.id] for query in queries}
        supports: list[str] = []
        for videos in shuffled:
            allowed = (video.id for video in videos if sources[video.id] not in barred)
            supports += islice(allowed, self.shots)
        if len(supports) < self.shots * len(pools):
            return None
        return Split(tuple(supports), tuple(query.id for query in queries))

    def _check_size(self, class_count: int) -> None:
        queries = self.count * self.ways
        if queries * class_count > MAX_SCORES or queries * (self.shots + 1) > MAX_USES:
            raise InputError(
                f"Episodes can hold {MAX_USES:,} videos and {MAX_SCORES:,} scores in all."
                " Give a lower count."
            )

    def split(self, dataset: "Dataset", number: int) -> EvalSplit:
        sources = self._sources(dataset)
        usable = {
            name: pool
            for name, pool in self._pools(dataset).items()
            if self._is_enough(pool, sources)
        }
        pools = list(usable.values())
        if len(pools) < self.ways:
            supports = pluralise(self.shots, "more video")
            if self.grouped:
                supports += " from other sources"
            raise InputError(
                f"{self.full_name} needs {self.ways} classes that each have a query and {supports},"
                f" and {dataset.name} has {len(pools)}. Videos that overlap count as one source."
            )
        self._check_size(len(pools))
        random = np.random.RandomState(self.seed)  # whose numbers no release of NumPy changes
        folds = []
        labels = []
        for _ in range(self.count):
            for _ in range(_MAX_TRIES):
                chosen = random.permutation(len(pools))[: self.ways].tolist()
                if fold := self._episode([pools[label] for label in chosen], sources, random):
                    break
            else:
                raise InputError(
                    f"{dataset.name} has too few source groups to keep {self.ways} queries' sources"
                    " out of their supports. Give fewer ways or shots."
                )
            folds.append(fold)
            labels.append(chosen)
        return _Episodes(folds, list(usable), labels)
