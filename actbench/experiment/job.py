"""A job trains some variants on the folds of one split with one seed, and saves a run for each."""

import inspect
import platform
import time
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from actbench._utils.arrays import Array
from actbench._utils.code_digest import Dependency, code_digest, nonce, unreadable_in, use_nonce
from actbench._utils.progress import Reporter
from actbench.errors import DivergedError, InputError, abbreviate
from actbench.experiment.model import ArrayMemo, Model, broadcast_fit, checked_state
from actbench.experiment.model_selection import GridSearch, choices_text
from actbench.experiment.splits import DatasetSplit
from actbench.experiment.variants import Search, Trainable, Variant
from actbench.methods.base import Context, FitInfo
from actbench.parallel import distributed
from actbench.runs.record import Choice, Provenance, Run, RunConfig, timestamp
from actbench.runs.store import run_folder, save_runs
from actbench.workspace import Workspace

_FOLDS_WORTH_A_BAR = 100
_RECORDED_PACKAGES = (
    "actbench",
    "av",
    "decord2",
    "numba",
    "numpy",
    "opencv-contrib-python-headless",
    "scikit-learn",
    "timm",
    "torch",
    "torchvision",
    "transformers",
)


@cache
def _package_versions() -> dict[str, str]:
    found = {
        name: distribution.version
        for name in _RECORDED_PACKAGES
        for distribution in metadata.distributions(name=name)
    }
    return {"python": platform.python_version(), **found}


def _defined_in(method: type) -> str:
    """Return FILE.py:CLASS for a user's method that has a file."""
    file = getattr(inspect.getmodule(method), "__file__", None)
    return f"{file}:{method.__name__}" if file and code_digest(method) else ""


@dataclass
class _FoldResults:
    """One variant's results so far. Its state and fit_info are those of the first fold."""

    scores: list[Array] = field(default_factory=list)
    seconds: float = 0.0
    state: dict[str, Array] = field(default_factory=dict)
    fit_info: FitInfo = field(default_factory=FitInfo)
    choices: list[Choice] = field(default_factory=list)
    dependencies: set[Dependency] = field(default_factory=set)  # of trials, which may be resumed


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """The unit of work that the executor hands out. It can be pickled."""

    configs: Mapping[Trainable, RunConfig]
    split: DatasetSplit
    seed: int
    force: bool = False  # train again what has been saved
    nonce: str = field(default_factory=nonce)  # of its command

    @property
    def _workspace(self) -> Workspace:
        return self.split.dataset.cache.workspace

    def folder(self, variant: Trainable) -> Path:
        return run_folder(self._workspace, self.configs[variant], self.split.number, self.seed)

    def missing(self) -> list[Trainable]:
        """Return the variants that it has yet to train."""
        return [
            variant for variant in self.configs if self.force or not self.folder(variant).exists()
        ]

    def run(self, device: str, reporter: Reporter, runs_left: int = 1) -> None:
        """Train and save what is missing. Its inputs must be in the cache."""
        dataset = self.split.dataset
        use_nonce(self.nonce)  # this may be another process
        # The locks also find a read-only workspace before the training, not after it.
        with ExitStack() as locks:
            for name in sorted(self.folder(variant).name for variant in self.configs):
                locks.enter_context(self._workspace.changing(name, reporter))
            if variants := self.missing():
                names = abbreviate(variant.row_name(dataset.preset) for variant in variants)
                reporter.note(
                    f"Running {names} on {dataset.name}, {self.split.title}, seed {self.seed}."
                )
                if all(variant.method.single_threaded for variant in variants):
                    # On small matrices, BLAS's threads only wait for each other.
                    locks.enter_context(threadpool_limits(1, user_api="blas"))
                self._train(variants, Context(self.seed, device, reporter, runs_left=runs_left))

    def _checkpoint(self, variant: Trainable, fold: int) -> Path:
        first = self._first_checkpoints[variant]
        return first.with_stem(f"{first.stem}-fold{fold}") if fold > 0 else first

    def _delete_checkpoints(self, variant: Trainable) -> None:
        """Delete those of all its folds, trials and earlier stages."""
        first = self._first_checkpoints[variant]
        for path in [first, *first.parent.glob(f"{first.stem}-*")]:
            path.unlink(missing_ok=True)

    @cached_property
    def _first_checkpoints(self) -> dict[Trainable, Path]:
        folder = self._workspace.checkpoints / self.split.dataset.name
        return {variant: folder / f"{self.folder(variant).name}.pt" for variant in self.configs}

    def _fit(
        self,
        variant: Variant,
        ids: Sequence[str],
        context: Context,
        shared: dict[Hashable, Any],
        memo: ArrayMemo | None,
    ) -> Model:
        dataset = self.split.dataset
        ids = ids if variant.needs_training else ()
        if variant.method.shares_training:
            broadcast_fit(variant, dataset, ids, context, self.split.videos)
        return Model.fit(variant, dataset, ids, context, self.split.videos, shared, memo)

    def _fit_fold(
        self,
        variant: Trainable,
        number: int,
        results: _FoldResults,
        context: Context,
        shared: dict[Hashable, Any],
        memo: ArrayMemo | None,
    ) -> None:
        """Choose a setting if there are several, fit, and score the fold's test videos."""
        fold = self.split.videos.folds[number]
        context = replace(context, checkpoint=self._checkpoint(variant, number))
        chosen = variant.candidates[0]
        if isinstance(variant, Search):
            search = GridSearch(variant, self.split, number, partial(self._fit, memo=memo))
            choice, trials = search.choose(context)
            results.choices.append(choice)
            results.seconds += sum(trial.seconds for trial in trials)
            results.dependencies.update(*(trial.dependencies for trial in trials))
            chosen = variant.candidates[choice.index]
        start = time.perf_counter()
        model = self._fit(chosen, fold.train, context, shared, memo)
        if variant.needs_training:
            results.scores.append(model.score(self.split.dataset, fold.test))
        else:
            results.scores.append(self._score_untrained(model))
        results.seconds += time.perf_counter() - start + model.method.fit_info.earlier_seconds
        if number == 0:
            results.state = checked_state(model.method)
            results.fit_info = model.method.fit_info

    def _score_untrained(self, model: Model) -> Array:
        """Return the scores of every fold's test videos. Each video is scored only once."""
        distinct, rows = np.unique(self.split.videos.test_ids, return_inverse=True)
        return np.asarray(model.score(self.split.dataset, distinct.tolist())[rows])

    def _train(self, variants: list[Trainable], context: Context) -> None:
        """Train fold by fold, so that the variants can share what they fit."""
        for variant in variants:
            if code_digest(variant.method) != self.configs[variant].code:  # in another process
                raise InputError(
                    f"The code of {variant.method_name} changed while it ran. Run it again."
                )
        results_by_variant = {variant: _FoldResults() for variant in variants}
        folds = self.split.videos.folds
        chooses = any(isinstance(variant, Search) for variant in variants)
        memo = ArrayMemo() if len(folds) > 1 or chooses else None
        shows_folds = len(folds) > (1 if chooses else _FOLDS_WORTH_A_BAR)
        progress = context.reporter if shows_folds else Reporter()
        with progress.bar(self.split.title, len(folds)) as advance:
            for number in range(len(folds)):
                shared: dict[Hashable, Any] = {}
                for variant, results in results_by_variant.items():
                    if number > 0 and not variant.needs_training:
                        continue
                    try:
                        self._fit_fold(variant, number, results, context, shared, memo)
                    except DivergedError:
                        self._delete_checkpoints(variant)
                        raise
                if len(folds) > _FOLDS_WORTH_A_BAR:  # the first fold's notes stand for all
                    context = replace(context, reporter=Reporter())
                advance()
        for variant, results in results_by_variant.items():
            self._save(variant, results)
            self._delete_checkpoints(variant)

    def _save(self, variant: Trainable, results: _FoldResults) -> None:
        method = variant.method
        dataset = self.split.dataset
        flow = dataset.preset
        candidates = variant.candidates
        starts = [method.start(candidate.parameters) for candidate in candidates]
        pretraining = dict.fromkeys(start.name for start in starts if start.name)
        kinetics_labels = any(start.kinetics for start in starts)
        read = results.dependencies.union(
            *(candidate.dependencies(dataset) for candidate in candidates)
        )
        provenance = Provenance(
            flow=flow if variant.uses_flow else None,
            pretraining=", ".join(pretraining) or None,
            device=results.fit_info.device,
            seconds=round(results.seconds, 2),
            finished=timestamp(),
            packages=_package_versions(),
            precision=results.fit_info.precision,
            processes=distributed.world_size() if method.shares_training else 1,
            defined_in=_defined_in(method),
            kinetics_labels=kinetics_labels,
            kinetics_zero_shot=kinetics_labels and not method.needs_training,
        )
        record = replace(
            self.split.record(self.configs[variant], variant.row_name(flow), self.seed, provenance),
            control=method.control,
            deterministic=all(
                method.deterministic(candidate.parameters) for candidate in candidates
            ),
            choices=tuple(results.choices),
            chosen=choices_text(self.configs[variant], results.choices),
            dependencies=tuple(sorted(read)),
            nonce=self.nonce if unreadable_in(variant.codes(dataset.flow)) else "",
        )
        run = Run(record, self.split.mask_scores(np.concatenate(results.scores)))
        save_runs(self._workspace, [run], results.state, results.fit_info.curve)
