"""Runs methods and fuses their scores, skipping what has been done."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path

from actbench._utils.records import weights_digest
from actbench.cache.builder import bad_videos_error
from actbench.datasets.dataset import Dataset
from actbench.errors import InputError, some
from actbench.experiment.clips import build_inputs
from actbench.experiment.fusion import fuse, fusion_setup
from actbench.experiment.model import input_keys
from actbench.experiment.protocols import Pairs
from actbench.experiment.runs import Run, RunConfig
from actbench.experiment.training import Training
from actbench.experiment.trials import EvalSplit, pair_trials, split_trials
from actbench.experiment.variants import Entry, Fusion, Variant
from actbench.methods.base import Context
from actbench.parallel.cluster import Cluster


@dataclass(frozen=True)
class Runner:
    """It can be pickled, to train in another process."""

    dataset: Dataset
    context: Context
    validation: bool = False
    pairs: Pairs | None = None
    _built: dict[str, set[str]] = field(default_factory=dict)  # video ids, by an input's key

    def trials(self, numbers: Sequence[int] | None) -> list[EvalSplit]:
        """Those splits or pairs, or by default all."""
        if not self.pairs:
            return split_trials(self.dataset, numbers, self.validation)
        if self.validation:
            raise InputError("Pairs are cross-validated, so they have no --validation.")
        return pair_trials(self.dataset, numbers, self.pairs)

    def _setup(self, entry: Entry) -> RunConfig:
        if isinstance(entry, Fusion):
            parts = [(weight, self._setup(variant)) for variant, weight in entry.weights().items()]
            return fusion_setup(entry.method_name, parts)
        weights = entry.method.start(entry.parameters).file
        return RunConfig(
            dataset=self.dataset.name,
            dataset_digest=self.dataset.manifest.digest,
            method=entry.method.name,
            version=entry.method.version,
            recipe=entry.recipe,
            parameters=asdict(entry.parameters),
            inputs=input_keys(entry, self.dataset.flow),
            weights_sha256=weights and weights_digest(weights),
            validation=self.validation,
            pairs=self.pairs,
        )

    def _folder(self, entry: Entry, trial: EvalSplit) -> Path:
        return self._setup(entry).folder(
            self.dataset.cache.workspace, trial.number, self.context.seed
        )

    def missing(self, entries: Sequence[Entry], trial: EvalSplit) -> list[Variant]:
        """What must be trained before those entries have their runs."""
        wanted = (e for e in entries if not self._folder(e, trial).exists())
        variants = dict.fromkeys(variant for entry in wanted for variant in entry.weights())
        return [variant for variant in variants if not self._folder(variant, trial).exists()]

    def build_inputs(
        self,
        variants: Sequence[Variant],
        trials: Sequence[EvalSplit],
        cluster: Cluster | None = None,
    ) -> None:
        dataset = self.dataset
        ids = {each for trial in trials for each in (*trial.folds[0].train, *trial.ids)}
        for each in dict.fromkeys(r for v in variants for r in v.inputs(dataset.flow).values()):
            needed = ids - self._built.setdefault(each.key, set())
            videos = [video for video in dataset.manifest.videos if video.id in needed]
            if bad := build_inputs(dataset.cache, [each], videos, self.context, cluster):
                raise bad_videos_error(bad, len(videos), f"Run `actbench verify {dataset.name}`.")
            self._built[each.key] |= needed

    def train(self, variants: Sequence[Variant], trial: EvalSplit) -> None:
        dataset, reporter = self.dataset, self.context.reporter
        # The locks also find a read-only workspace before the training, not after it.
        with ExitStack() as locks:
            for name in sorted(self._folder(variant, trial).name for variant in variants):
                locks.enter_context(dataset.cache.workspace.changing(name, reporter))
            if variants := self.missing(variants, trial):
                names = some(variant.row_name(dataset.preset) for variant in variants)
                where = " / ".join(trial.dataset.classes) if self.pairs else f"split {trial.number}"
                reporter.note(f"Running {names} on {dataset.name}, {where}.")
                self.build_inputs(variants, [trial])
                Training(trial, self.context).run({v: self._setup(v) for v in variants})

    def run(self, entry: Entry, trial: EvalSplit) -> Run:
        for variant in self.missing([entry], trial):
            self.train([variant], trial)
        if not (folder := self._folder(entry, trial)).exists():
            parts = [
                (weight, self.run(variant, trial)) for variant, weight in entry.weights().items()
            ]
            name = entry.row_name(self.dataset.preset)
            fuse(self._setup(entry), name, parts).save(self.dataset.cache.workspace)
        return Run.load(folder)
