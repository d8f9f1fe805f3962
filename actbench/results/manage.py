"""Lists, deletes and renames saved runs, and takes in those of another workspace."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from actbench._utils.progress import Reporter, ranges_text
from actbench._utils.text_table import Table, percent
from actbench.datasets.manifest import find_manifest, manifest_paths
from actbench.errors import InputError, abbreviate, command
from actbench.experiment.imported import check_row_name
from actbench.metrics.base import TOP1
from actbench.metrics.row import Row
from actbench.protocols.registry import protocol_of
from actbench.results.rows import picked_notes, suffixed_name
from actbench.results.selection import DatasetRuns, Selection
from actbench.runs import store
from actbench.runs.record import Run
from actbench.workspace import Workspace

_COLUMNS = [
    "method",
    "dataset",
    "protocol",
    "splits",
    "seeds",
    "runs",
    "finished",
    "top1",
    "marked_name",
]


def rows_frame(rows: Sequence[Row]) -> pd.DataFrame:
    """Return the table that `actbench.list_runs` describes."""

    def order(row: Row) -> tuple[str, str, str, str]:
        run = row.runs[0]
        return run.dataset, protocol_of(run.record).full_name, run.name, row.finished

    lines = [
        {
            "method": row.name,
            "dataset": row.runs[0].dataset,
            "protocol": protocol_of(row.record).full_name,
            "splits": row.splits,
            "seeds": row.seeds,
            "runs": len(row.runs),
            "finished": row.finished,
            "top1": row.score(TOP1),
            "marked_name": row.marked_name,
        }
        for row in sorted(rows, key=order)
    ]
    frame = pd.DataFrame(lines, columns=_COLUMNS)
    frame.attrs["notes"] = picked_notes(rows)
    return frame


def runs_tables(frame: pd.DataFrame) -> list[Table]:
    """Return a `rows_frame` as a table for each version of a dataset and each protocol."""
    headers = ["Method", "Splits", "Seeds", "Finished, UTC", "Top-1"]
    tables = []
    for (dataset, protocol), rows in frame.groupby(["dataset", "protocol"]):
        title = f"Runs on {dataset}, protocol {protocol}"
        if "@" in dataset:
            title += ". That is not the version now prepared"
        lines = [
            [
                row.marked_name,
                ranges_text(row.splits),
                ranges_text(row.seeds),
                row.finished[:16].replace("T", " "),
                percent(row.top1),
            ]
            for row in rows.itertuples()
        ]
        tables.append(Table(title, headers, lines, text_columns=4))
    if tables:
        tables[-1] = replace(tables[-1], notes=frame.attrs["notes"])
    return tables


# Deleting and renaming


def runs_to_delete(
    workspace: Workspace, saved: DatasetRuns, wanted: Selection, seeds: Sequence[int] | None
) -> list[Run]:
    """Return the runs that a selection names, or raise if a fusion that stays is made of one."""
    runs = [
        run
        for run in _named_runs(saved, wanted)
        if (not wanted.splits or run.record.split in wanted.splits)
        and (not seeds or run.record.seed in seeds)
    ]
    if not runs:
        raise InputError(
            f"No run has that split and seed. `{command('runs', function='list_runs')}` lists them."
        )
    folders = {store.folder_of(workspace, run.record) for run in runs}
    fusions = {
        run.name
        for run in saved.runs
        if store.folder_of(workspace, run.record) not in folders
        and any(folder in folders for _, folder in store.part_folders(workspace, run.record))
    }
    if fusions:
        raise InputError(
            f"These runs are part of {abbreviate(sorted(fusions), 10)}."
            " Name that too, to delete it with them."
        )
    return runs


def remove_runs(workspace: Workspace, runs: Sequence[Run], reporter: Reporter) -> None:
    """Delete runs with their models, fusions first. Each goes in one step."""
    with workspace.staging() as trash:
        for run in sorted(runs, key=lambda run: not run.record.config.parts):
            folder = store.folder_of(workspace, run.record)
            with workspace.changing(folder.name, reporter):
                store.remove_run(folder, trash)


def rename_row(workspace: Workspace, wanted: Selection, name: str, reporter: Reporter) -> None:
    """Give a row another name, in all its versions. Its keys stay, so nothing is trained again."""
    check_row_name(name)
    saved = DatasetRuns.load(workspace, wanted.dataset_name)
    runs = _named_runs(saved, wanted)
    if len({run.record.name for run in runs}) > 1:
        rows = abbreviate(sorted({run.name for run in runs}), 20)
        raise InputError(f"{wanted.names[0]} has several rows. Name one: {rows}.")
    for other in saved.runs:
        if other.record.name != runs[0].record.name and name in (other.name, other.record.name):
            raise InputError(f"Another row is named {name}. Choose another name.")
    with store.editing_aliases(workspace, runs[0].record.config.dataset, reporter) as aliases:
        aliases.update({run.record.config.key: name for run in runs})


def _named_runs(saved: DatasetRuns, wanted: Selection) -> list[Run]:
    """Return the runs that fit. A row's own name does not bring in its method's other rows."""
    runs = {}
    for name in wanted.row_names:
        fitting = saved.matching(replace(wanted, names=[name]))
        exact = [run for run in fitting if run.name == name]
        if len({run.record.name for run in exact}) > 1:
            rows = abbreviate(sorted(set(map(suffixed_name, exact))), 20)
            raise InputError(f"Different rows are called {name}. Name one: {rows}.")
        runs.update({id(run): run for run in exact or fitting})
    return list(runs.values()) if wanted.names else saved.matching(wanted)


# Merging


@dataclass(frozen=True)
class MergeResult:
    """What `actbench.merge_runs` did.

    Attributes:
        added: The rows that it copied runs to, as `list_runs` gives them, with just those runs.
        same: The runs that were here already, with the same scores.
        conflicting: Their runs that were not taken, as ours have other scores.
        taken_names: Their names for rows, by the row's own name, that other rows have here.
    """

    added: pd.DataFrame
    same: list[Run]
    conflicting: list[Run]
    taken_names: dict[str, str]


def merge_workspace(
    workspace: Workspace, source: Path, overwrite: bool, reporter: Reporter
) -> MergeResult:
    """Copy in the runs that this workspace lacks. Nothing is copied if one of them is damaged.

    Args:
        workspace: Ours.
        source: The folder of theirs, which is only read.
        overwrite: Whether theirs wins where both have a run, with different scores.
        reporter: For progress.
    """
    folders = _find_folders(source.expanduser())
    manifests = filter(None, (find_manifest(workspace, name) for name in manifest_paths(workspace)))
    digests = {manifest.name: manifest.digest for manifest in manifests}
    theirs = _on_our_datasets(list(map(store.load_run, folders)), digests)
    added, same, conflicting = [], [], []
    for folder, run in zip(folders, theirs, strict=True):
        target = store.folder_of(workspace, run.record)
        with workspace.changing(target.name, reporter):
            if target.exists() and np.array_equal(store.read_run(target).scores, run.scores):
                same.append(run)
            elif target.exists() and not overwrite:
                conflicting.append(run)
            else:
                store.copy_run(workspace, run, folder)
                added.append(run)

    taken_names: dict[str, str] = {}
    # Also for the runs that were here, as an earlier merge may have been killed at this point.
    merged = [*added, *same]
    for dataset in {run.record.config.dataset for run in merged}:
        if named := [run for run in merged if run.alias and run.record.config.dataset == dataset]:
            taken_names |= _take_names(workspace, dataset, named, reporter)
        store.refresh_fusions(workspace, dataset)
    return MergeResult(rows_frame(_rows_of(workspace, added)), same, conflicting, taken_names)


def _rows_of(workspace: Workspace, runs: Sequence[Run]) -> list[Row]:
    """Return the rows of some saved runs, with the names and marks that they have here."""
    folders = {store.folder_of(workspace, run.record) for run in runs}
    rows = []
    for dataset in {run.record.config.dataset for run in runs}:
        saved = DatasetRuns.load(workspace, dataset)
        own = [run for run in saved.runs if store.folder_of(workspace, run.record) in folders]
        rows += saved.as_rows(own)
    return rows


def _find_folders(source: Path) -> list[Path]:
    """Return the runs in a workspace, in its runs folder, in one dataset's, or in a run's own."""
    if (source / store.RECORD).is_file():
        return [source]
    parents = [source, *sorted(source.glob("*/")), *sorted(source.glob("runs/*/"))]
    folders = [folder for parent in parents for folder in store.find_run_folders(parent)]
    if not folders:
        raise InputError(f"No run is in {source}. Give a workspace or its runs folder, unpacked.")
    return folders


def _on_our_datasets(runs: Sequence[Run], digests: Mapping[str, str]) -> list[Run]:
    """Return the runs, moved to the dataset that has their videos here, whatever its name."""
    names = {digest: name for name, digest in digests.items()}
    configs = {}
    # Parts come first, as a fusion names them by key.
    for run in sorted(runs, key=lambda run: bool(run.record.config.parts)):
        config = run.record.config
        if not re.fullmatch(r"\w[\w.-]*", config.dataset):
            raise InputError(
                f"The run of {run.name} has the dataset {config.dataset!r}, which is no name."
            )
        configs[config.key] = config
        is_same_here = digests.get(config.dataset) == config.dataset_digest
        if not is_same_here and config.dataset_digest in names:
            parts = tuple(
                replace(part, key=configs.get(part.key, part).key) for part in config.parts
            )
            configs[config.key] = replace(config, dataset=names[config.dataset_digest], parts=parts)
    return [
        replace(run, record=replace(run.record, config=configs[run.record.config.key]))
        for run in runs
    ]


def _take_names(
    workspace: Workspace, dataset: str, theirs: Iterable[Run], reporter: Reporter
) -> dict[str, str]:
    """Give rows the names that they have there. Return those that another row has here."""
    taken = {}
    with store.editing_aliases(workspace, dataset, reporter) as aliases:
        owners = {(run.name, run.record.name) for run in store.load_runs(workspace, dataset)}
        for run in theirs:
            if run.record.config.key in aliases:
                continue
            if any(name == run.alias and row != run.record.name for name, row in owners):
                taken[run.record.name] = run.alias
            else:
                aliases[run.record.config.key] = run.alias
    return taken
