"""A job trains some entries on the folds of one split with one seed, and saves a run for each.

Where an entry has several candidates, each fold chooses among them by cross-validation on its
training videos alone.
"""

import inspect
import platform
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from actbench._utils.arrays import Array
from actbench._utils.code_digest import Dependency, changed, code_digest, nonce, use_nonce
from actbench._utils.progress import Reporter, pluralise
from actbench._utils.records import read_record
from actbench._utils.user_files import folder_of_file
from actbench.cache.costs import Cost
from actbench.datasets.manifest import Split
from actbench.errors import DivergedError, InputError, abbreviate
from actbench.experiment.model import ArrayMemo, Model, SharedWork, input_costs
from actbench.experiment.splits import DatasetSplit
from actbench.experiment.variants import Search, Trainable, Variant, unreadable_objects
from actbench.methods.base import Context, FitInfo
from actbench.parallel import distributed
from actbench.parallel.devices import device_name
from actbench.runs.record import Choice, Provenance, Run, RunConfig, joined, timestamp
from actbench.runs.store import run_folder, save_runs

TRIAL_FORMAT = 1

_SECONDS_WORTH_SAVING = 1.0  # of a trial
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


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """The unit of work that the executor hands out. It can be pickled."""

    configs: Mapping[Trainable, RunConfig]
    split: DatasetSplit
    seed: int
    force: bool = False  # train again what has been saved
    nonce: str = field(default_factory=nonce)  # of its command

    def folder(self, entry: Trainable) -> Path:
        return run_folder(self.split.workspace, self.configs[entry], self.split.number, self.seed)

    def missing(self) -> list[Trainable]:
        """Return the entries that it has yet to train."""
        return [entry for entry in self.configs if self.force or not self.folder(entry).exists()]

    def run(self, device: str, reporter: Reporter, runs_left: int = 1) -> None:
        """Train and save what is missing. Its inputs must be in the cache."""
        dataset = self.split.dataset
        use_nonce(self.nonce)  # this may be another process
        # The locks also find a read-only workspace before the training, not after it.
        with ExitStack() as stack:
            for name in sorted(self.folder(entry).name for entry in self.configs):
                stack.enter_context(self.split.workspace.changing(name, reporter))
            if entries := self.missing():
                names = abbreviate(entry.row_name(dataset.preset) for entry in entries)
                reporter.note(
                    f"Running {names} on {dataset.name}, {self.split.title}, seed {self.seed}."
                )
                if all(entry.method.single_threaded for entry in entries):
                    # On small matrices, BLAS's threads only wait for each other.
                    stack.enter_context(threadpool_limits(1, user_api="blas"))
                self._train(entries, Context(self.seed, device, reporter, runs_left=runs_left))

    def _train(self, entries: list[Trainable], context: Context) -> None:
        """Train fold by fold, so that the entries can share what they fit."""
        folds = len(self.split.videos.folds)
        chooses = any(isinstance(entry, Search) for entry in entries)
        memo = ArrayMemo() if folds > 1 or chooses else None
        trainings = [_Training(self, entry, memo) for entry in entries]
        shows_folds = folds > (1 if chooses else _FOLDS_WORTH_A_BAR)
        progress = context.reporter if shows_folds else Reporter()
        with progress.bar(self.split.title, folds) as advance:
            for fold in range(folds):
                shared: SharedWork = {}
                for training in trainings:
                    try:
                        training.add_fold(fold, context, shared)
                    except DivergedError:
                        training.delete_checkpoints()
                        raise
                if folds > _FOLDS_WORTH_A_BAR:  # the first fold's notes stand for all
                    context = replace(context, reporter=Reporter())
                advance()
        for training in trainings:
            training.save()
            training.delete_checkpoints()


@dataclass(frozen=True)
class _Trial:
    """How one candidate did on one inner fold."""

    correct: int
    seconds: float
    dependencies: tuple[Dependency, ...] = ()


class _Training:
    """One entry's run, while its folds are trained. The model that it saves is the first fold's."""

    def __init__(self, job: TrainingJob, entry: Trainable, memo: ArrayMemo | None) -> None:
        if code_digest(entry.method) != job.configs[entry].code:  # in another process
            raise InputError(f"The code of {entry.method_name} changed while it ran. Run it again.")
        self.job = job
        self.entry = entry
        self.memo = memo
        self.split = job.split
        self.dataset = job.split.dataset
        name = job.folder(entry).name
        self.checkpoint = job.split.workspace.checkpoints / self.dataset.name / f"{name}.pt"
        self.scores: list[Array] = []
        self.seconds = 0.0
        self.choices: list[Choice] = []
        self.dependencies: set[Dependency] = set()
        self.state: dict[str, Array] = {}
        self.fit_info = FitInfo()
        self.costs: dict[str, Cost] = {}

    def add_fold(self, fold: int, context: Context, shared: SharedWork) -> None:
        """Choose a setting if there are several, fit, and score the fold's test videos."""
        if fold > 0 and not self.entry.needs_training:  # the first model has scored all folds
            return
        checkpoint = _with_tag(self.checkpoint, f"fold{fold}") if fold > 0 else self.checkpoint
        context = replace(context, checkpoint=checkpoint)
        variant = self.entry.candidates[0]
        if isinstance(self.entry, Search):
            self.choices.append(self._choose(self.entry, fold, context, checkpoint))
            variant = self.entry.candidates[self.choices[-1].index]
        start = time.perf_counter()
        videos = self.split.videos
        model = self._fit(variant, videos.folds[fold], context, shared)
        fitted = time.perf_counter()
        if self.entry.needs_training:
            scored = videos.folds[fold].test
            self.scores.append(model.score(self.dataset, scored))
        else:
            distinct, rows = np.unique(videos.test_ids, return_inverse=True)
            scored = tuple(distinct.tolist())
            self.scores.append(model.score(self.dataset, scored)[rows])
        self.seconds += time.perf_counter() - start + model.method.fit_info.earlier_seconds
        if fold == 0:
            self.costs = self._costs(model, (time.perf_counter() - fitted) / len(scored))
            self.state = model.state()
            self.fit_info = model.method.fit_info

    def _costs(self, model: Model, seconds: float) -> dict[str, Cost]:
        """Return what a video costs the model, given its seconds for scoring, and each input."""
        info = model.method.fit_info
        own = Cost(seconds, device_name(info.device), info.parameters, info.flops)
        inputs = model.variant.inputs(self.dataset.flow).values()
        return {self.job.configs[self.entry].key: own} | input_costs(self.dataset, inputs)

    def _fit(self, variant: Variant, fold: Split, context: Context, shared: SharedWork) -> Model:
        ids = fold.train if variant.needs_training else ()
        return Model.fit(variant, self.dataset, ids, context, self.split.videos, shared, self.memo)

    def _choose(self, search: Search, fold: int, context: Context, checkpoint: Path) -> Choice:
        """Return the most accurate candidate, the first of equals. No test video is read."""
        candidates = search.candidates
        inner_folds = self.split.inner_folds(fold, search)
        correct = dict.fromkeys(range(len(candidates)), 0)  # of those that have not diverged
        progress = context.reporter if len(self.split.videos.folds) == 1 else Reporter()
        with progress.bar("choosing", len(inner_folds) * len(candidates)) as advance:
            for number, inner in enumerate(inner_folds):
                shared: SharedWork = {}
                for index, candidate in enumerate(candidates):
                    path = _with_tag(checkpoint, f"trial{number * len(candidates) + index}")
                    quiet = replace(context, reporter=Reporter(), checkpoint=path)
                    try:
                        if index in correct:
                            trial = self._trial(candidate, fold, inner, quiet, shared)
                            correct[index] += trial.correct
                            self.seconds += trial.seconds
                            self.dependencies.update(trial.dependencies)
                    except DivergedError:
                        del correct[index]
                        if not correct:
                            raise
                        context.reporter.note(f"{candidate.row_name()} diverged, so it is out.")
                    advance()
        tested = sum(len(inner.test) for inner in inner_folds)
        accuracies = {index: count / tested for index, count in correct.items()}
        best = max(correct, key=correct.__getitem__)
        return Choice(best, tuple(map(accuracies.get, range(len(candidates)))))

    def _trial(
        self, candidate: Variant, fold: int, inner: Split, context: Context, shared: SharedWork
    ) -> _Trial:
        """Return a trial. A long one is saved, so that a stopped command does not repeat it."""
        assert context.checkpoint
        path = context.checkpoint.with_suffix(".json")
        if path.exists():
            saved = read_record(path, _Trial, TRIAL_FORMAT, "Delete it.")
            if not changed(saved.dependencies):
                return saved
        start = time.perf_counter()
        model = self._fit(candidate, inner, context, shared)
        scores = self.split.mask_scores(model.score(self.dataset, inner.test), {fold: inner})
        labels = [self.dataset.videos[video_id].label for video_id in inner.test]
        correct = int(np.count_nonzero(scores.argmax(axis=1) == labels))
        seconds = time.perf_counter() - start + model.method.fit_info.earlier_seconds
        if seconds < _SECONDS_WORTH_SAVING:
            return _Trial(correct, seconds)
        trial = _Trial(correct, seconds, candidate.dependencies(self.dataset))
        self.split.workspace.save_record(path, trial, TRIAL_FORMAT)
        context.checkpoint.unlink(missing_ok=True)
        return trial

    def delete_checkpoints(self) -> None:
        """Delete those of all its folds, trials and earlier stages."""
        for path in [self.checkpoint, *self.checkpoint.parent.glob(f"{self.checkpoint.stem}-*")]:
            path.unlink(missing_ok=True)

    def save(self) -> None:
        entry = self.entry
        config = self.job.configs[entry]
        for variant in entry.candidates:
            self.dependencies.update(variant.dependencies(self.dataset))
        name = entry.row_name(self.dataset.preset)
        record = replace(
            self.split.record(config, name, self.job.seed, self._provenance()),
            control=entry.method.control,
            deterministic=all(
                variant.method.deterministic(variant.parameters) for variant in entry.candidates
            ),
            choices=tuple(self.choices),
            chosen=self._choices_text(config),
            dependencies=tuple(sorted(self.dependencies)),
            nonce=self.job.nonce if unreadable_objects(entry, self.dataset.flow) else "",
        )
        folds = dict(enumerate(self.split.videos.folds))
        run = Run(record, self.split.mask_scores(np.concatenate(self.scores), folds))
        save_runs(self.split.workspace, [run], self.state, self.fit_info.curve)

    def _choices_text(self, config: RunConfig) -> str:
        """Return what its folds chose, the commonest first."""
        settings = [config.candidates[choice.index].setting for choice in self.choices]
        if len(settings) == 1:
            return settings[0]
        counts = Counter(settings).most_common()
        return ", ".join(f"{setting} in {pluralise(count, 'fold')}" for setting, count in counts)

    def _provenance(self) -> Provenance:
        method = self.entry.method
        candidates = self.entry.candidates
        starts = [variant.method.start(variant.parameters) for variant in candidates]
        kinetics_labels = any(start.kinetics for start in starts)
        module = inspect.getmodule(method)
        file = getattr(module, "__file__", None)
        return Provenance(
            flow=self.dataset.preset if any(variant.uses_flow for variant in candidates) else None,
            pretraining=joined(start.name for start in starts),
            device=self.fit_info.device,
            seconds=round(self.seconds, 2),
            finished=timestamp(),
            packages=_package_versions(),
            precision=self.fit_info.precision,
            processes=distributed.world_size() if method.shares_training else 1,
            defined_in=f"{file}:{method.__name__}" if file and code_digest(method) else "",
            is_from_named_file=bool(module and folder_of_file(module)),
            kinetics_labels=kinetics_labels,
            kinetics_zero_shot=kinetics_labels and not method.needs_training,
            costs=self.costs,
        )


def _with_tag(checkpoint: Path, tag: str) -> Path:
    return checkpoint.with_stem(f"{checkpoint.stem}-{tag}")


@cache
def _package_versions() -> dict[str, str]:
    found = {
        name: distribution.version
        for name in _RECORDED_PACKAGES
        for distribution in metadata.distributions(name=name)
    }
    return {"python": platform.python_version(), **found}
