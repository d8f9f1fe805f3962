"""Saves an outside model's predictions as runs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.progress import Reporter
from actbench.datasets.dataset import Dataset
from actbench.errors import InputError
from actbench.experiment.splits import base_config, checked_splits
from actbench.experiment.variants import Imported
from actbench.protocols.registry import get_protocol
from actbench.runs.files import MODEL, read_run
from actbench.runs.record import DEFAULT_PROTOCOL, Provenance, Run, timestamp
from actbench.runs.store import folder_of, refresh_fusions, run_folders, save_runs

MAX_NAME_LENGTH = 100


def check_row_name(name: str, remedy: str = "") -> None:
    """Raise unless a text can name a row."""
    if not 0 < len(name.strip()) <= MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(f"A name is 1 to {MAX_NAME_LENGTH} printable characters. {remedy}".strip())


@dataclass(frozen=True)
class ImportedModel:
    """What the user says about the model whose predictions are imported."""

    name: str
    seed: int = 0
    pretraining: str = "unknown"
    seconds: float = 0.0

    def __post_init__(self) -> None:
        check_row_name(self.name, "Give --name.")


def imported_names(dataset: Dataset) -> set[str]:
    """Return the names under which scores have been imported for a dataset."""
    folders = run_folders(dataset.cache.workspace.runs / dataset.name)
    one_per_row = {path.name.rpartition("-split")[0]: path for path in folders}
    configs = [read_run(p).record.config for p in one_per_row.values() if not (p / MODEL).exists()]
    return {config.method for config in configs if config.imported}


def save_imported(
    dataset: Dataset,
    who: ImportedModel,
    scores: Mapping[int, Mapping[str, Array]],
    replace: bool,
    reporter: Reporter,
) -> list[Run]:
    """Save class probabilities, given by split and then by video id, as one run a split."""
    workspace = dataset.cache.workspace
    protocol = get_protocol(DEFAULT_PROTOCOL)
    entry = Imported(who.name)
    config = entry.config(base_config(dataset, protocol), dataset.flow)
    provenance = Provenance(
        flow=None,
        pretraining=who.pretraining,
        device="unknown",
        seconds=who.seconds,
        finished=timestamp(),
        packages={},
    )
    runs = []
    for split in checked_splits(dataset, protocol, list(scores)):
        rows = [scores[split.number][each] for each in split.videos.test_ids]
        record = split.record(config, entry.row_name(), who.seed, provenance)
        runs.append(Run(record, np.array(rows, np.float32)))
    with workspace.changing(f"import-{config.key}", reporter):
        new = [run for run in runs if replace or not folder_of(workspace, run.record).exists()]
        for run in runs:
            if not any(run is each for each in new):
                saved = read_run(folder_of(workspace, run.record))
                if not np.array_equal(saved.scores, run.scores):
                    raise InputError(
                        f"{run.name} has other scores for split {run.record.split} and seed"
                        f" {who.seed}. Give another --name or --seed, or --replace."
                    )
        save_runs(workspace, new)
        refresh_fusions(workspace, dataset.name)
    return runs
