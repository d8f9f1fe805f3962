"""Chooses among the values of a setting by cross-validation on a fold's training videos alone."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from actbench._utils.code_digest import Dependency, changed
from actbench._utils.progress import Reporter, pluralise
from actbench._utils.records import read_record
from actbench.datasets.manifest import Split
from actbench.errors import DivergedError, InputError
from actbench.experiment.model import Model
from actbench.experiment.splits import DatasetSplit
from actbench.experiment.variants import Search, Variant
from actbench.methods.base import Context
from actbench.runs.record import Choice, RunConfig

TRIAL_FORMAT = 1

_SECONDS_WORTH_SAVING = 1.0

# From a variant, its training videos, a context and the work that the fold's models share.
Fit = Callable[[Variant, Sequence[str], Context, dict[Hashable, Any]], Model]


def inner_folds(search: Search, split: DatasetSplit, fold: int) -> list[Split]:
    """Return those inner folds of a fold on which a search's candidates can score differently."""
    videos = split.dataset.videos

    def is_usable(inner: Split) -> bool:
        if not search.method.needs_training:
            return bool(inner.test)
        learnt = {videos[video_id].label for video_id in inner.train}
        tested = {videos[video_id].label for video_id in inner.test}
        return len(learnt) > 1 and not learnt.isdisjoint(tested)

    folds = list(filter(is_usable, split.inner_folds[fold]))
    if not folds:
        raise InputError(
            f"{search.row_name()} cannot choose a setting in {split.title}, whose training videos"
            " do not have a class from two source groups. Give one value, or more training videos."
        )
    return folds


def choices_text(config: RunConfig, choices: Sequence[Choice]) -> str:
    """Return what a run's folds chose, the commonest first."""
    counts = Counter(config.candidates[choice.index].setting for choice in choices)
    if len(choices) == 1:
        return next(iter(counts))
    return ", ".join(f"{setting} in {pluralise(n, 'fold')}" for setting, n in counts.most_common())


@dataclass(frozen=True)
class Trial:
    """How one candidate did on one inner fold."""

    correct: int
    seconds: float
    dependencies: tuple[Dependency, ...]


@dataclass(frozen=True)
class GridSearch:
    """Tries a search's candidates on one fold of a split. The fold's test videos are never read."""

    search: Search
    split: DatasetSplit
    fold: int
    fit: Fit

    def _trial(
        self, candidate: Variant, inner: Split, context: Context, shared: dict[Hashable, Any]
    ) -> Trial:
        """Return a trial. A long one is saved, so that a stopped command does not repeat it."""
        assert context.checkpoint
        dataset = self.split.dataset
        path = context.checkpoint.with_suffix(".json")
        if path.exists():
            saved = read_record(path, Trial, TRIAL_FORMAT, "Delete it.")
            if not changed(saved.dependencies):
                return saved
        start = time.perf_counter()
        model = self.fit(candidate, inner.train, context, shared)
        scores = model.score(dataset, inner.test)
        scores = self.split.mask_scores(scores, [(self.fold, video_id) for video_id in inner.test])
        labels = [dataset.videos[video_id].label for video_id in inner.test]
        correct = int(np.count_nonzero(scores.argmax(axis=1) == labels))
        seconds = time.perf_counter() - start + model.method.fit_info.earlier_seconds
        if seconds < _SECONDS_WORTH_SAVING:
            return Trial(correct, seconds, ())
        trial = Trial(correct, seconds, candidate.dependencies(dataset))
        dataset.cache.workspace.save_record(path, trial, TRIAL_FORMAT)
        context.checkpoint.unlink(missing_ok=True)
        return trial

    def choose(self, context: Context) -> tuple[Choice, list[Trial]]:
        """Return the most accurate candidate, the first of equals, and the trials that show it."""
        checkpoint = context.checkpoint
        assert checkpoint
        candidates = self.search.candidates
        folds = inner_folds(self.search, self.split, self.fold)
        correct = np.zeros(len(candidates))
        diverged = np.zeros(len(candidates), bool)
        trials = []
        progress = context.reporter if len(self.split.videos.folds) == 1 else Reporter()
        with progress.bar("choosing", len(folds) * len(candidates)) as advance:
            for inner_number, inner in enumerate(folds):
                shared: dict[Hashable, Any] = {}
                for index, candidate in enumerate(candidates):
                    name = f"{checkpoint.stem}-trial{inner_number * len(candidates) + index}"
                    quiet = replace(
                        context, reporter=Reporter(), checkpoint=checkpoint.with_stem(name)
                    )
                    try:
                        if not diverged[index]:
                            trial = self._trial(candidate, inner, quiet, shared)
                            correct[index] += trial.correct
                            trials.append(trial)
                    except DivergedError:
                        diverged[index] = True
                        if diverged.all():
                            raise
                        context.reporter.note(f"{candidate.row_name()} diverged, so it is out.")
                    advance()
        accuracies = correct / sum(len(inner.test) for inner in folds)
        index = int(np.argmax(np.where(diverged, -1, accuracies)))
        scores = tuple(
            None if is_out else float(accuracy)
            for accuracy, is_out in zip(accuracies, diverged, strict=True)
        )
        return Choice(index, scores), trials
