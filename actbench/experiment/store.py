"""Where runs lie in a workspace: finding, saving and replacing them, and their rows' names."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from actbench._utils.records import read_record
from actbench.experiment.fusion import up_to_date
from actbench.experiment.run_files import MODEL, Curve, read_run, write_run
from actbench.experiment.runs import Part, Record, Run, RunConfig
from actbench.workspace import Workspace, publish

ALIASES_FORMAT = 1
_RUN_FOLDER = re.compile(r"[^.].*-[0-9a-f]{16}-split\d+-seed\d+")


def _folder(workspace: Workspace, dataset: str, part: Part, split: int, seed: int) -> Path:
    name = re.sub(r"[^\w+.-]", "_", part.method)[:80].encode()[:160].decode(errors="ignore")
    name = re.sub(r"^\.", "_", name)  # which would hide it
    return workspace.runs / dataset / f"{name}-{part.key}-split{split}-seed{seed}"


def run_folder(workspace: Workspace, config: RunConfig, split: int, seed: int) -> Path:
    """Return the folder that a run has, or will have."""
    return _folder(workspace, config.dataset, Part(config.method, config.key, 1), split, seed)


def folder_of(workspace: Workspace, record: Record) -> Path:
    """Return the folder of a saved run."""
    return run_folder(workspace, record.config, record.split, record.seed)


def part_folders(workspace: Workspace, record: Record) -> list[tuple[float, Path]]:
    """Return the weight and folder of each of a fusion's parts, or else the run's own folder."""
    if not record.config.parts:
        return [(1.0, folder_of(workspace, record))]
    return [
        (part.weight, _folder(workspace, record.config.dataset, part, record.split, record.seed))
        for part in record.config.parts
    ]


def move_into_place(finished: Mapping[Path, Path]) -> None:
    """Move whole folders, given by their targets, over any that are there. All move, or none."""
    replaced = {}
    try:
        for target, folder in finished.items():
            if target.exists():
                backup = target.with_name(f".{target.name}")
                shutil.rmtree(backup, ignore_errors=True)
                replaced[target] = target.rename(backup)
            publish(folder, target)
    except BaseException:
        for target, backup in replaced.items():
            shutil.rmtree(target, ignore_errors=True)
            backup.rename(target)
        raise
    for backup in replaced.values():
        shutil.rmtree(backup)


def save_runs(
    workspace: Workspace,
    runs: Sequence[Run],
    model: Mapping[str, Any] | None = None,
    curve: Curve = (),
) -> None:
    """Save runs. An earlier one of the same row, split and seed goes only once all are written."""
    with workspace.staging() as staging:
        finished = {}
        for number, run in enumerate(runs):
            write_run(staging / str(number), run, model, curve)
            finished[folder_of(workspace, run.record)] = staging / str(number)
        move_into_place(finished)


def run_folders(parent: Path) -> list[Path]:
    """Return the runs' folders in a folder, which may also hold a user's own."""
    return sorted(path for path in parent.glob("*/") if _RUN_FOLDER.fullmatch(path.name))


def datasets_with_runs(workspace: Workspace) -> dict[str, Path]:
    """Return each dataset's folder of runs, by its name."""
    return {path.name: path for path in sorted(workspace.runs.glob("[!.]*")) if run_folders(path)}


@dataclass(frozen=True)
class _Aliases:
    names: dict[str, str]  # by a row's key


def load_aliases(parent: Path) -> dict[str, str]:
    """Return the names that the user gave rows in a dataset's folder of runs, by key."""
    path = parent / ".names.json"
    if not path.exists():
        return {}
    return read_record(path, _Aliases, ALIASES_FORMAT, "Delete it to undo all renaming.").names


def save_aliases(workspace: Workspace, dataset: str, names: dict[str, str]) -> None:
    workspace.save_record(workspace.runs / dataset / ".names.json", _Aliases(names), ALIASES_FORMAT)


def load_runs(workspace: Workspace, dataset: str) -> list[Run]:
    """Return all of a dataset's runs. A fusion has the scores that its parts now give."""
    parent = workspace.runs / dataset
    aliases = load_aliases(parent)
    runs = {}
    for folder in run_folders(parent):
        run = read_run(folder)
        runs[folder] = replace(run, alias=aliases.get(run.record.config.key, ""))
    return [
        up_to_date(run, [runs.get(folder) for _, folder in part_folders(workspace, run.record)])
        for run in runs.values()
    ]


def refresh_fusions(workspace: Workspace, dataset: str) -> None:
    """Save every fusion again whose parts have changed, so that its files are right too."""
    for folder in run_folders(workspace.runs / dataset):
        if (folder / MODEL).exists():
            continue
        saved = read_run(folder)
        paths = [path for _, path in part_folders(workspace, saved.record)]
        if saved.record.config.parts and all(path.exists() for path in paths):
            fresh = up_to_date(saved, [read_run(path) for path in paths])
            if not np.array_equal(fresh.scores, saved.scores):
                save_runs(workspace, [fresh])
