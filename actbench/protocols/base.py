"""What a protocol decides, and what it must implement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.records import digest
from actbench._utils.terms import full_name
from actbench._utils.text_table import Table
from actbench.datasets.manifest import Manifest, Split
from actbench.stats.blocks import Blocks as Blocks

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset
    from actbench.methods.base import Clip, Method, TrainingSet
    from actbench.metrics.accuracy import Metric
    from actbench.representations.base import Representation
    from actbench.results.comparison import Comparison
    from actbench.results.leaderboard import Leaderboard
    from actbench.results.rows import Row
    from actbench.runs.record import Run


@dataclass(frozen=True)
class EvalSplit:
    """The videos of one run.

    Attributes:
        folds: A model is trained for each, and scores its test videos. Most splits have one.
            No video is tested twice, unless a subclass sets `reuses_videos`.
        classes: The classes that take part, in the order of their labels. Empty means all.
    """

    reuses_videos: ClassVar[bool] = False

    folds: Sequence[Split]
    classes: Sequence[str] = ()

    @property
    def test_ids(self) -> tuple[str, ...]:
        return tuple(video_id for fold in self.folds for video_id in fold.test)

    @property
    def digest(self) -> str:
        digests = [fold.digest for fold in self.folds]
        return digest(digests) if len(digests) > 1 else digests[0]

    def present(self, clip: "Clip", label: int, inputs: Mapping[str, "Representation"]) -> "Clip":
        """Return a clip as the method gets it, which by default is unchanged."""
        return clip

    def scores(
        self, method: "Method[Any]", training: "TrainingSet", clips: Sequence["Clip"]
    ) -> Array:
        """Return a fitted method's scores (clips, classes), by default its predictions."""
        return method.predict(clips)

    def candidates(self, fold: int, label: int) -> Sequence[int] | None:
        """Return the labels among which a test video of a fold chooses, or None for all."""
        return None


@dataclass(frozen=True)
class Protocol(ABC):
    """Turns a dataset into evaluation splits, and says how runs on them are shown and tested.

    A subclass is a frozen dataclass whose fields are its parameters. It implements `split`, and
    everything else has a default.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    summary: ClassVar[str] = ""
    for_tuning: ClassVar[bool] = False  # it scores no test video, so settings may be swept
    split_noun: ClassVar[str] = "split"
    many_splits: ClassVar[bool] = False  # too many for `run` to print a line for each
    always_named: ClassVar[Sequence[str]] = ()  # parameters that its name shows at their defaults
    limits_candidates: ClassVar[bool] = False  # a test video chooses among only some classes

    def split_numbers(self, dataset: "Dataset") -> Sequence[int]:
        """Return the numbers of its splits, by default those of the dataset's own."""
        return list(dataset.splits)

    def dataset_split(self, dataset: "Dataset", number: int) -> int | None:
        """Return the number of the dataset's own split that one of its splits is cut from."""
        return number if number in dataset.splits else None

    @abstractmethod
    def split(self, dataset: "Dataset", number: int) -> EvalSplit:
        """Return the videos of one split. The same arguments must always give the same ones."""

    def check(self, method: "type[Method[Any]]") -> None:  # noqa: B027
        """Raise if a method cannot run under it."""

    def notes(self, dataset: "Dataset") -> list[str]:
        """Return what to tell the user about its splits of a dataset, before they are run."""
        return []

    @property
    def full_name(self) -> str:
        """Its name, with the parameters that differ from their defaults."""
        return full_name(self.name, self, self.always_named)

    @property
    def marks(self) -> list[str]:
        """What follows the dataset's name wherever results are shown."""
        return [self.full_name]

    @property
    def uses_test_labels(self) -> bool:
        """Whether a test clip's label shapes what the method sees, so that its scores leak."""
        return False

    def split_title(self, number: int, classes: Sequence[str]) -> str:
        """Return what messages and tables call a split."""
        return f"{self.split_noun} {number}"

    def split_classes(self, row: "Row") -> dict[int, tuple[str, ...]] | None:
        """Return the classes of each of a row's splits, if the classes are what defines one."""
        return None

    def shortfall(self, row: "Row", manifest: Manifest | None) -> str:
        """Return how a row has less than its name promises, such as "only 8 videos a class".

        `manifest` is None if the dataset has changed since the runs.
        """
        return ""

    def metrics(self) -> dict[str, Callable[["Run"], float]]:
        """Return what it reports beside the accuracies: functions from a run to a fraction."""
        return {}

    def blocks(self, rows: Sequence["Row"], metric: "Metric") -> Blocks:
        """Return the blocks for Nemenyi's and Wilcoxon's tests, by default the tested classes."""
        first = rows[0]
        tested = np.unique(np.concatenate([run.labels for run in first.runs]))
        names = [first.record.classes[label] for label in tested]
        return Blocks("classes", names, np.column_stack([row.class_accuracies for row in rows]))

    def tables(self, leaderboard: "Leaderboard") -> Iterator[Table] | None:
        """Return its own tables of results, which replace the table by split."""
        return None

    def test_table(self, comparison: "Comparison", title: str) -> Table | None:
        """Return its own table of p-values, which replaces the table of all pairs of rows."""
        return None
