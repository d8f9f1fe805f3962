"""Trains variants on the folds of one trial, and saves a run for each."""

import platform
import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from actbench._utils.arrays import Array
from actbench.datasets.manifest import Split
from actbench.errors import DivergedError
from actbench.experiment.ddp_worker import Fitting
from actbench.experiment.model import Model
from actbench.experiment.runs import Provenance, Run, RunConfig, timestamp
from actbench.experiment.trials import EvalSplit
from actbench.experiment.variants import Variant
from actbench.methods.base import Context, FitInfo
from actbench.parallel import distributed

_RECORDED_PACKAGES = (
    "actbench",
    "decord2",
    "numba",
    "numpy",
    "opencv-contrib-python-headless",
    "scikit-learn",
    "timm",
    "torch",
)


@cache
def _packages() -> dict[str, str]:
    found = {
        name: distribution.version
        for name in _RECORDED_PACKAGES
        for distribution in metadata.distributions(name=name)
    }
    return {"python": platform.python_version(), **found}


@dataclass
class _Progress:
    """One variant's results so far. The model and facts are those of the first fold."""

    scores: list[Array] = field(default_factory=list)
    seconds: float = 0.0
    state: dict[str, Array] = field(default_factory=dict)
    fit_info: FitInfo = field(default_factory=FitInfo)


@dataclass(frozen=True)
class Training:
    trial: EvalSplit
    context: Context

    def _checkpoint(self, setup: RunConfig, fold: int) -> Path:
        dataset, workspace = self.trial.dataset, self.trial.dataset.cache.workspace
        name = setup.folder(workspace, self.trial.number, self.context.seed).name
        return workspace.checkpoints / dataset.name / f"{name}{f'-fold{fold}' if fold else ''}.pt"

    def _fit(
        self, variant: Variant, split: Split, checkpoint: Path, kept: dict[Hashable, Any]
    ) -> Model:
        dataset, padded = self.trial.dataset, self.trial.padded_frames
        if variant.method.shares_training:
            where = (dataset.cache.workspace.root, dataset.name, dataset.preset, dataset.classes)
            distributed.broadcast(
                Fitting(*where, variant, split.train, padded, self.context.seed, checkpoint)
            )
        context = replace(self.context, checkpoint=checkpoint)
        try:
            return Model.fit(variant, dataset, split.train, context, padded, kept)
        except DivergedError:
            checkpoint.unlink(missing_ok=True)
            raise

    def _save(self, variant: Variant, setup: RunConfig, done: _Progress) -> None:
        dataset = self.trial.dataset
        provenance = Provenance(
            flow=dataset.preset if variant.uses_flow else None,
            pretraining=variant.method.start(variant.parameters).name,
            device=done.fit_info.device,
            seconds=round(done.seconds, 2),
            finished=timestamp(),
            packages=_packages(),
            precision=done.fit_info.precision,
            processes=distributed.world_size() if variant.method.shares_training else 1,
        )
        name, control = variant.row_name(dataset.preset), variant.method.control
        record = self.trial.record(setup, name, control, self.context.seed, provenance)
        record = replace(record, deterministic=variant.method.deterministic(variant.parameters))
        Run(record, np.concatenate(done.scores)).save(
            dataset.cache.workspace, done.state, done.fit_info.curve
        )

    def run(self, setups: Mapping[Variant, RunConfig]) -> None:
        """Fold by fold, so that the variants can share what they fit."""
        progress = {variant: _Progress() for variant in setups}
        for number, fold in enumerate(self.trial.folds):
            kept: dict[Hashable, Any] = {}
            for variant, done in progress.items():
                start, checkpoint = time.perf_counter(), self._checkpoint(setups[variant], number)
                model = self._fit(variant, fold, checkpoint, kept)
                done.scores.append(model.score(self.trial.dataset, fold.test))
                done.seconds += model.method.fit_info.earlier_seconds + time.perf_counter() - start
                if number == 0:
                    done.state, done.fit_info = model.method.state(), model.method.fit_info
        for variant, done in progress.items():
            self._save(variant, setups[variant], done)
            for number in range(len(self.trial.folds)):
                self._checkpoint(setups[variant], number).unlink(missing_ok=True)
