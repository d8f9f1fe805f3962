"""A metric scores a run, and says what each source group adds to that score."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import lookup
from actbench.runs.record import Run


def ratio(numerators: Array, denominators: Array) -> Array:
    """Return the quotients, with NaN where there is nothing to divide by."""
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.nan))


def mean_of_known(values: Array) -> Array:
    """Return the mean over the last axis without its NaNs, or NaN if it has nothing else."""
    return ratio(np.nansum(values, axis=-1), np.isfinite(values).sum(axis=-1))


@dataclass(frozen=True)
class Metric(ABC):
    """A fraction for each run, of which more is better. Rows can be ranked, tested and gated by it.

    A subclass needs only `__call__`. Its interval and its paired test then come from a jackknife,
    which scores the run again without each source group. It may override that with a quicker way.
    """

    name: str
    title: str  # in a sentence
    class_title: str = field(default="", kw_only=True)  # of `by_class`, if it has another

    # Past this many source groups, a jackknife leaves out several at a time. None is no limit.
    max_groups: ClassVar[int | None] = 2500

    @abstractmethod
    def __call__(self, run: Run) -> float:
        """Return a run's score, or NaN if it has none."""

    @property
    def heading(self) -> str:
        """Its title at the top of a column, or at the start of a sentence."""
        first, space, rest = self.title.partition(" ")
        return first.capitalize() + space + rest if first.islower() else self.title

    @property
    def joins_folds(self) -> bool:
        """Whether pooled folds are scored as one run, and not each by itself."""
        return False

    @property
    def class_mean(self) -> "Metric | None":
        """The metric that is the mean of its `by_class`, or None if it has no score by class."""
        return None

    def by_class(self, run: Run) -> Array:
        """Return its score on each class, with NaN for a class that has none."""
        return np.full(len(run.record.classes), np.nan)

    def by_video(self, run: Run) -> Array:
        """Return how well each test video did, from 0 to 1, or NaN if it does not count."""
        return run.correct

    def weights(self, run: Run) -> Array:
        """Return each test video's part in the score. They add up to 1."""
        return np.full(len(run.labels), 1 / len(run.labels))

    def without_each(self, run: Run, groups: Array) -> Array:
        """Return the score without each group, given each video's as a number from 0."""
        return np.array([self(run.subset(groups != group)) for group in range(groups.max() + 1)])

    def shares(self, run: Run, groups: Array) -> Array:
        """Return what each group adds to the score, given each video's as a number from 0.

        These are the jackknife's pseudo-values for groups of unequal size (Busing et al., 1999),
        each times its group's weight. For a mean over videos, that is the sum over the group.
        """
        score = self(run)
        weights = np.bincount(groups, self.weights(run))
        if len(weights) == 1:
            return np.array([score])
        # If there is no score without a group, all of it is owed to that group.
        influences = (1 - weights) * (score - np.nan_to_num(self.without_each(run, groups)))
        return np.asarray(influences + weights * (score - influences.sum()))


@dataclass(frozen=True)
class RunFunction(Metric):
    """Any function of a run, such as a user's protocol gives."""

    function: Callable[[Run], float]

    max_groups: ClassVar[int] = 200  # each costs a call

    def __call__(self, run: Run) -> float:
        return float(self.function(run))


@dataclass(frozen=True)
class VideoMean(Metric):
    """The mean of a score that each video has, such as whether it is right."""

    video_scores: Callable[[Run], Array]
    balanced: bool = False  # each class counts the same, and not each video

    max_groups: ClassVar[None] = None  # its shares need no jackknife

    def __call__(self, run: Run) -> float:
        return float(mean_of_known(self.by_class(run) if self.balanced else self.by_video(run)))

    @property
    def joins_folds(self) -> bool:
        return self.balanced

    @property
    def class_mean(self) -> Metric:
        return replace(self, balanced=True)

    def by_video(self, run: Run) -> Array:
        return self.video_scores(run)

    def _sums_and_counts(self, run: Run, bins: Array, count: int = 0) -> tuple[Array, Array]:
        values = self.by_video(run)
        sums = np.bincount(bins, np.nan_to_num(values), count)
        return sums, np.bincount(bins, np.isfinite(values), count)

    def by_class(self, run: Run) -> Array:
        return ratio(*self._sums_and_counts(run, run.labels, len(run.record.classes)))

    def weights(self, run: Run) -> Array:
        weights = np.isfinite(self.by_video(run)).astype(float)
        if self.balanced:
            weights /= np.maximum(np.bincount(run.labels, weights), 1)[run.labels]
        return np.asarray(weights / weights.sum())

    def without_each(self, run: Run, groups: Array) -> Array:
        if self.balanced:
            return super().without_each(run, groups)
        sums, counts = self._sums_and_counts(run, groups)
        return ratio(sums.sum() - sums, counts.sum() - counts)

    def shares(self, run: Run, groups: Array) -> Array:
        return np.bincount(groups, self.weights(run) * np.nan_to_num(self.by_video(run)))


@dataclass(frozen=True)
class ClassMean(Metric):
    """The mean of a score that each class has, and that other classes' videos can lower.

    `class_scores` takes a run and each video's group as a number from 0, and returns the scores
    (groups, classes) without each group. Given no groups, it returns one line for all the videos.
    """

    class_scores: Callable[[Run, Array | None], Array]

    def __call__(self, run: Run) -> float:
        return float(mean_of_known(self.by_class(run)))

    @property
    def joins_folds(self) -> bool:
        return True

    @property
    def class_mean(self) -> Metric:
        return self

    def by_class(self, run: Run) -> Array:
        if self not in run.memo:
            run.memo[self] = self.class_scores(run, None)[0]
        return run.memo[self]

    def without_each(self, run: Run, groups: Array) -> Array:
        return mean_of_known(self.class_scores(run, groups))


def _counts(bins: Array, size: int, groups: Array | None, counted: Array | None = None) -> Array:
    """Return how many videos fall in each bin: (1, size), or (groups, size) without each group."""
    total = np.bincount(bins, counted, size)[None]
    if groups is None:
        return total
    own = np.bincount(groups * size + bins, counted, (groups.max() + 1) * size)
    return np.asarray(total - own.reshape(-1, size))


def _in_top(k: int, run: Run) -> Array:
    """Return whether each video's class is among its k best. Of equal scores, later classes win."""
    own = run.scores[np.arange(len(run.labels)), run.labels, None]
    is_later = np.arange(run.scores.shape[1]) > run.labels[:, None]
    is_ahead = np.where(is_later, run.scores >= own, run.scores > own)
    return np.asarray(is_ahead.sum(axis=1) < k)


def precisions(run: Run) -> Array:
    """Return each class's precision: 0 if it is never predicted, and NaN if nor is it tested."""
    size = len(run.record.classes)
    hits = np.bincount(run.predictions, run.correct, size)
    predicted = np.bincount(run.predictions, minlength=size)
    is_tested = np.bincount(run.labels, minlength=size) > 0
    return ratio(hits, np.maximum(predicted, is_tested))


def _f1_scores(run: Run, groups: Array | None) -> Array:
    """Return each class's F1, with NaN for one that is neither tested nor predicted."""
    size = len(run.record.classes)
    hits = _counts(run.labels, size, groups, run.correct)
    tested = _counts(run.labels, size, groups)
    predicted = _counts(run.predictions, size, groups)
    return ratio(2 * hits, tested + predicted)


def _average_precisions(run: Run, groups: Array | None) -> Array:
    """Return the mean precision at each of a class's videos, with NaN for an untested class."""
    lines = 1 if groups is None else groups.max() + 1
    averages = np.full((lines, len(run.record.classes)), np.nan)
    for label in np.unique(run.labels):
        negated = -run.scores[:, label]  # so that the best come first
        is_positive = run.labels == label
        thresholds = np.unique(negated[is_positive])
        # Each video's bin is the first threshold that it reaches. The last bin is for none.
        bins = np.searchsorted(thresholds, negated)
        size = len(thresholds) + 1
        hits = _counts(bins, size, groups, is_positive)
        retrieved = _counts(bins, size, groups).cumsum(axis=1)
        precision = hits.cumsum(axis=1) / np.maximum(retrieved, 1)
        averages[:, label] = ratio((hits * precision).sum(axis=1), hits.sum(axis=1))
    return averages


TOP1 = VideoMean("top1", "top-1", lambda run: run.correct, class_title="Accuracy")
TOP5 = VideoMean("top5", "top-5", partial(_in_top, 5))
MEAN_CLASS_ACCURACY = replace(
    TOP1, name="mean_class_accuracy", title="mean class accuracy", balanced=True
)
MACRO_F1 = ClassMean("macro_f1", "macro F1", _f1_scores, class_title="F1")
MAP = ClassMean("map", "mAP", _average_precisions, class_title="Average precision")

METRICS: dict[str, Metric] = {
    metric.name: metric for metric in (TOP1, MEAN_CLASS_ACCURACY, TOP5, MACRO_F1, MAP)
}


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def get_metric(name: str, choices: Mapping[str, Metric] = METRICS) -> Metric:
    """Return the metric of a name, in which letter case, spaces, `-` and `_` do not matter."""
    spellings = {_folded(choice): choice for choice in choices}
    if name not in choices:
        name = spellings.get(_folded(name), name)
    return lookup(choices, name, "metric")
