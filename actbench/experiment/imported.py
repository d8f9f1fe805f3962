"""Saves an outside model's predictions as runs."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.progress import Reporter
from actbench.datasets.dataset import Dataset
from actbench.errors import InputError
from actbench.experiment.runs import Provenance, Run, RunConfig, timestamp
from actbench.experiment.trials import split_trials

_LONGEST_NAME = 100


@dataclass(frozen=True)
class Outsider:
    name: str
    seed: int = 0
    pretraining: str = "unknown"
    seconds: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < len(self.name.strip()) <= _LONGEST_NAME or not self.name.isprintable():
            raise InputError(f"A name is 1 to {_LONGEST_NAME} printable characters. Give --name.")


def save_imported(
    dataset: Dataset,
    who: Outsider,
    scores: Mapping[int, Mapping[str, Array]],
    replace: bool,
    reporter: Reporter,
) -> list[Run]:
    """Save class probabilities, given by split and then by video id, as one run a split."""
    setup = RunConfig(
        dataset.name, dataset.manifest.digest, who.name, 1, None, {}, {}, imported=True
    )
    made = Provenance(None, who.pretraining, "unknown", who.seconds, timestamp(), {})
    workspace, runs = dataset.cache.workspace, []
    for trial in split_trials(dataset, list(scores), validation=False):
        record = trial.record(setup, f"{who.name}[imported]", False, who.seed, made)
        runs.append(
            Run(record, np.array([scores[trial.number][each] for each in trial.ids], np.float32))
        )
    folders = [run.record.setup.folder(workspace, run.record.split, who.seed) for run in runs]
    with (
        workspace.changing(folders[0].name.rpartition("-split")[0], reporter),
        workspace.staging() as spare,
    ):
        for run, folder in zip(runs, folders, strict=True):
            if (
                folder.exists()
                and not replace
                and not np.array_equal(Run.load(folder).scores, run.scores)
            ):
                raise InputError(
                    f"{run.record.name} has other scores for split {run.record.split} and seed"
                    f" {who.seed}. Give another --name or --seed, or --replace."
                )
        for run, folder in zip(runs, folders, strict=True):
            if folder.exists() and replace:
                shutil.move(folder, spare)
            run.save(workspace)
    return runs
