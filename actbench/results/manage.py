"""Deleting and renaming saved runs."""

from collections.abc import Sequence
from dataclasses import replace

from actbench._utils.progress import Reporter
from actbench.errors import InputError, abbreviate
from actbench.experiment.imported import check_row_name
from actbench.results.rows import suffixed_name
from actbench.results.selection import DatasetRuns, Selection
from actbench.runs.record import Run
from actbench.runs.store import (
    folder_of,
    load_aliases,
    part_folders,
    remove_run,
    save_aliases,
)
from actbench.workspace import Workspace


def _named(everything: DatasetRuns, wanted: Selection) -> list[Run]:
    """Return the runs that fit. A row's own name does not bring in its method's other rows."""
    runs = {}
    for name in wanted.row_names:
        fitting = everything.matching(replace(wanted, names=[name]))
        exact = [run for run in fitting if run.name == name]
        if len({run.record.name for run in exact}) > 1:
            rows = abbreviate(sorted(set(map(suffixed_name, exact))), 20)
            raise InputError(f"Different rows are called {name}. Name one: {rows}.")
        runs.update({id(run): run for run in exact or fitting})
    return list(runs.values()) if wanted.names else everything.matching(wanted)


def runs_to_delete(
    workspace: Workspace, everything: DatasetRuns, wanted: Selection, seeds: Sequence[int] | None
) -> list[Run]:
    """Return the runs that a selection names, or raise if a fusion that stays is made of one."""
    runs = [
        run
        for run in _named(everything, wanted)
        if (not wanted.splits or run.record.split in wanted.splits)
        and (not seeds or run.record.seed in seeds)
    ]
    if not runs:
        raise InputError("No run has that split and seed. `actbench runs` lists them.")
    folders = {folder_of(workspace, run.record) for run in runs}
    fusions = {
        run.name
        for run in everything.runs
        if folder_of(workspace, run.record) not in folders
        and any(folder in folders for _, folder in part_folders(workspace, run.record))
    }
    if fusions:
        raise InputError(
            f"These runs are part of {abbreviate(sorted(fusions), 10)}."
            " Name that too, to delete it with them."
        )
    return runs


def delete_runs(workspace: Workspace, runs: Sequence[Run], reporter: Reporter) -> None:
    """Delete runs with their models, fusions first. Each goes in one step."""
    with workspace.staging() as trash:
        for run in sorted(runs, key=lambda run: not run.record.config.parts):
            folder = folder_of(workspace, run.record)
            with workspace.changing(folder.name, reporter):
                remove_run(folder, trash)


def rename_row(workspace: Workspace, wanted: Selection, name: str, reporter: Reporter) -> None:
    """Give a row another name, in all its versions. Its keys stay, so nothing is trained again."""
    check_row_name(name)
    everything = DatasetRuns.load(workspace, wanted.dataset_name)
    runs = _named(everything, wanted)
    if len({run.record.name for run in runs}) > 1:
        rows = abbreviate(sorted({run.name for run in runs}), 20)
        raise InputError(f"{wanted.names[0]} has several rows. Name one: {rows}.")
    for other in everything.runs:
        if other.record.name != runs[0].record.name and name in (other.name, other.record.name):
            raise InputError(f"Another row is named {name}. Choose another name.")
    dataset = runs[0].record.config.dataset
    with workspace.changing(f"names-of-{dataset}", reporter):
        aliases = load_aliases(workspace.runs / dataset)
        aliases |= {run.record.config.key: name for run in runs}
        save_aliases(workspace, dataset, aliases)
