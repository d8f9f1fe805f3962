"""Where runs lie in a workspace: finding, saving and replacing them, and their rows' names."""

import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from actbench._utils.records import read_record
from actbench.errors import CacheError
from actbench.runs.files import MODEL, Curve, read_run, write_run
from actbench.runs.fusion import up_to_date
from actbench.runs.record import Part, Record, Run, RunConfig
from actbench.workspace import Workspace

ALIASES_FORMAT = 1
_RUN_FOLDER = re.compile(r"[^.].*-[0-9a-f]{16}-split\d+-seed\d+")


def _folder_name(method: str) -> str:
    name = re.sub(r"[^\w+.-]", "_", method)[:80].encode()[:160].decode(errors="ignore")
    return re.sub(r"^\.", "_", name)  # which would hide it


def _folder(workspace: Workspace, dataset: str, part: Part, split: int, seed: int) -> Path:
    name = _folder_name(part.method)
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


def _backup_of(folder: Path) -> Path:
    """Return where a run waits while it is being replaced."""
    return folder.with_name(f".{folder.name}")


def _swap_in(finished: Path, target: Path) -> None:
    """Move a folder to its target. A run that is there becomes the backup."""
    target.parent.mkdir(parents=True, exist_ok=True)
    while True:  # as a reader may put the backup back between the two steps
        if target.exists():
            shutil.rmtree(_backup_of(target), ignore_errors=True)
            target.rename(_backup_of(target))
        try:
            finished.rename(target)
        except OSError:
            if not target.is_dir():
                raise
        else:
            return


def move_into_place(finished: Mapping[Path, Path]) -> None:
    """Move staged folders, given by their targets, over any that are there. All move, or none."""
    try:
        for target, folder in finished.items():
            _swap_in(folder, target)
    except BaseException:
        for target, folder in finished.items():
            backup = _backup_of(target)
            if backup.exists() and not folder.exists():
                target.rename(folder)
            if backup.exists() and not target.exists():
                backup.rename(target)
        raise
    for target, folder in finished.items():
        with suppress(FileNotFoundError):  # nothing was replaced
            _backup_of(target).rename(folder)  # in one step, and it goes with the staging folder


def remove_run(folder: Path, trash: Path) -> None:
    """Move a run to the trash in one step. No backup of it stays, which would take its place."""
    shutil.rmtree(_backup_of(folder), ignore_errors=True)
    shutil.move(folder, trash)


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


def find_run_folders(parent: Path) -> list[Path]:
    """Return the runs' folders in a folder, which may also hold a user's own. Nothing is changed.

    A command that was killed while it replaced a run left only the backup, which then counts.
    """
    # A run's own folder sorts after its backup, and so wins.
    paths = sorted(parent.glob("*/"), key=lambda path: not path.name.startswith("."))
    by_name = {path.name.removeprefix("."): path for path in paths}
    return [by_name[name] for name in sorted(by_name) if _RUN_FOLDER.fullmatch(name)]


def run_folders(parent: Path) -> list[Path]:
    """Return the runs' folders in a folder of this workspace, with lone backups put back."""
    folders = find_run_folders(parent)
    backups = [folder for folder in folders if folder.name.startswith(".")]
    for backup in backups:
        with suppress(OSError):  # the workspace is read-only, or the new run has just come
            backup.rename(backup.with_name(backup.name.removeprefix(".")))
    return find_run_folders(parent) if backups else folders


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


def related_runs(
    workspace: Workspace, configs: Collection[RunConfig], known: Collection[Path]
) -> dict[Path, Run]:
    """Return the saved runs that use those rows' methods, by folder, but for the `known` ones."""
    methods = {config.method for config in configs}
    methods |= {part.method for config in configs for part in config.parts}
    names = set(map(_folder_name, methods))
    runs = {}
    for dataset in {config.dataset for config in configs}:
        for folder in run_folders(workspace.runs / dataset):
            if folder not in known and any(name in folder.name for name in names):
                with suppress(CacheError):  # a damaged run must not keep others from being made
                    runs[folder] = read_run(folder)
    return runs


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
