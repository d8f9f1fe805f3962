"""Cross-validation on each pair of classes, as in Rodríguez-Moreno et al. (2020)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from math import comb
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, with_config

from actbench._utils.arrays import Array, Transform, nearest_indices
from actbench._utils.records import digest
from actbench._utils.text_table import Table
from actbench.datasets.folds import make_folds
from actbench.errors import InputError, lookup, option
from actbench.metrics.base import Metric
from actbench.metrics.row import Row
from actbench.protocols import pair_tables
from actbench.protocols.base import EvalSplit, Protocol, PValues, Ranking
from actbench.protocols.registry import register
from actbench.stats.outcomes import Blocks

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset
    from actbench.datasets.manifest import Manifest
    from actbench.methods.base import Clip
    from actbench.representations.base import Representation


MAX_CLASSES = 200


def _motionless(representation: "Representation", like: Array) -> Array:
    """Return the item that lies between two equal frames."""
    from actbench.representations.flow import Encoded

    zeros = np.zeros_like(like)
    return representation.convert(zeros) if isinstance(representation, Encoded) else zeros


@dataclass(frozen=True)
class _PaddedReader:
    """Reads a clip as if frames had been repeated, so that nothing moves between the copies."""

    clip: "Clip"
    inputs: Mapping[str, "Representation"]
    padded_frames: int

    def __call__(
        self,
        name: str,
        start: int | None = None,
        stop: int | None = None,
        transform: Transform | None = None,
    ) -> Array:
        representation = self.inputs[name]
        frames = self.clip.frames
        if representation.length(frames) == representation.length(frames + 1):
            return self.clip.read(name, start, stop, transform)  # it sums up the whole video
        sources = nearest_indices(frames, self.padded_frames)
        if representation.length(frames) >= frames:
            return self._items(name, sources[start:stop], transform)
        moves = np.diff(sources)[start:stop] > 0
        items = self._items(name, np.minimum(sources[:-1], frames - 2)[start:stop], transform)
        items[~moves] = _motionless(representation, items[0])
        return items

    def _items(self, name: str, indices: Array, transform: Transform | None) -> Array:
        span = self.clip.read(name, indices[0], indices[-1] + 1, transform)
        return np.asarray(span[indices - indices[0]])


@dataclass(frozen=True)
class PaddedSplit(EvalSplit):
    """The paper's padding of each clip to the longest of its class, which leaks the label."""

    frames_by_label: Sequence[int] = ()

    def present(self, clip: "Clip", label: int, inputs: Mapping[str, "Representation"]) -> "Clip":
        frames = self.frames_by_label[label]
        if frames <= clip.frames:
            return clip
        return replace(clip, frames=frames, read=_PaddedReader(clip, inputs, frames))


def _listed(names: Any) -> Any:
    return names.split(",") if isinstance(names, str) else names


@register
@with_config(ConfigDict(extra="forbid", str_strip_whitespace=True))
@dataclass(frozen=True)
class Pairs(Protocol):
    """Cross-validates on each pair of some classes. The pairs take the place of splits."""

    name = "pairs"
    summary = "Cross-validation on each pair of classes"
    split_noun = "pair"
    many_splits = True
    limits_candidates = True

    classes: Annotated[
        tuple[str, ...],
        BeforeValidator(_listed),
        Field(description="The classes to pair. Empty means all"),
    ] = ()
    folds: Annotated[int, Field(ge=2, le=100, description="Folds of each pair")] = 10
    seed: Annotated[int, Field(ge=0, lt=2**32, description="Of the balancing and the folds")] = 0
    grouped: Annotated[bool, Field(description="Keep each source group within one fold")] = True
    padded: Annotated[
        bool, Field(description="Pad each clip to its class's longest, which leaks its label")
    ] = False

    def __post_init__(self) -> None:
        if len(set(self.classes)) == 1:
            raise InputError("pairs need at least 2 different classes")
        object.__setattr__(self, "classes", tuple(sorted(set(self.classes))))

    def _paired_classes(self, dataset: "Dataset") -> Sequence[str]:
        return self.classes or sorted(dataset.classes)

    def split_numbers(self, dataset: "Dataset") -> Sequence[int]:
        for name in self.classes:
            lookup(dict.fromkeys(dataset.classes), name, f"{dataset.name} class")
        count = len(self._paired_classes(dataset))
        if not 2 <= count <= MAX_CLASSES:
            raise InputError(f"Pairs are made of 2 to {MAX_CLASSES} classes, not {count:,}.")
        return range(1, comb(count, 2) + 1)

    def dataset_split(self, dataset: "Dataset", number: int) -> None:
        return None

    def split(self, dataset: "Dataset", number: int) -> EvalSplit:
        """Return the folds of a pair, whose larger class is cut to the size of the smaller."""
        classes = next(islice(combinations(self._paired_classes(dataset), 2), number - 1, None))
        pair = dataset.only(classes)
        shuffled = sorted(pair.manifest.videos, key=lambda video: digest([self.seed, video.id]))
        by_label = [[video for video in shuffled if video.label == label] for label in range(2)]
        size = min(map(len, by_label))
        videos = by_label[0][:size] + by_label[1][:size]
        if not self.grouped:
            videos = [replace(video, group=video.id) for video in videos]
        folds = [fold for fold in make_folds(videos, self.folds, self.seed) if fold.test]
        trained = [{pair.videos[video_id].label for video_id in fold.train} for fold in folds]
        if not folds or min(map(len, trained)) < 2:
            raise InputError(
                f"{' and '.join(classes)} cannot be cut into folds that all train on both."
                " Each class needs videos from at least 2 source groups."
            )
        if self.padded:
            longest = [max(video.frames or 0 for video in own) for own in by_label]
            return PaddedSplit(folds, classes, longest)
        return EvalSplit(folds, classes)

    @property
    def marks(self) -> list[str]:
        marks = ["class pairs"]
        if self.padded:
            marks.append("uses test labels")
        if not self.grouped:
            marks.append("folds mix sources")
        return marks

    @property
    def uses_test_labels(self) -> bool:
        return self.padded

    def split_title(self, number: int, classes: Sequence[str]) -> str:
        return " / ".join(classes)

    def split_classes(self, row: Row) -> dict[int, tuple[str, ...]]:
        return {run.record.split: run.record.classes for run in row.runs}

    def shortfall(self, row: Row, manifest: "Manifest | None") -> str:
        every_class = manifest.classes if manifest else ()
        return pair_tables.missing_pairs(row, self.classes or every_class)

    def blocks(self, rows: Sequence[Row], metric: Metric) -> Blocks:
        pairs = self.split_classes(rows[0])
        names = [self.split_title(number, pairs[number]) for number in rows[0].splits]
        values = np.column_stack([row.by_split(metric) for row in rows])
        dependence = (
            "Rodríguez-Moreno et al. (2020) take the pairs as blocks. But pairs share classes, so"
            " these p-values are too small, and give no verdict. For verdicts use"
            f" {option('test', 'paired')}."
        )
        return Blocks("class pairs", names, values, dependence)

    def tables(self, leaderboard: Ranking) -> Iterator[Table]:
        yield from pair_tables.class_sizes(leaderboard)
        yield from pair_tables.accuracies(leaderboard)

    def test_table(self, leaderboard: Ranking, p_values: PValues, title: str) -> Table | None:
        return pair_tables.csp_against_hof(leaderboard, p_values, title)
