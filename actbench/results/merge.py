"""Takes in the runs of another workspace, such as a co-author's."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from actbench._utils.progress import Reporter
from actbench.datasets.manifest import find_manifest, manifest_paths
from actbench.errors import InputError
from actbench.runs import store
from actbench.runs.files import CURVE, MODEL, RECORD, read_run, write_run
from actbench.runs.record import Run
from actbench.workspace import Workspace


@dataclass
class Merged:
    """What became of each run."""

    added: list[Run] = field(default_factory=list)
    same: list[Run] = field(default_factory=list)  # it was here already
    conflicting: list[Run] = field(default_factory=list)  # ours has other scores, and stays
    taken_names: dict[str, str] = field(default_factory=dict)  # by the full name of their row


def _find_folders(source: Path) -> list[Path]:
    """Return the runs in a workspace, in its runs folder, in one dataset's, or in a run's own."""
    if (source / RECORD).is_file():
        return [source]
    parents = [source, *sorted(source.glob("*/")), *sorted(source.glob("runs/*/"))]
    folders = [folder for parent in parents for folder in store.find_run_folders(parent)]
    if not folders:
        raise InputError(f"No run is in {source}. Give a workspace or its runs folder, unpacked.")
    return folders


def _under_our_names(runs: Sequence[Run], digests: Mapping[str, str]) -> list[Run]:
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
        if digests.get(config.dataset) != config.dataset_digest and config.dataset_digest in names:
            parts = tuple(replace(p, key=configs.get(p.key, p).key) for p in config.parts)
            configs[config.key] = replace(config, dataset=names[config.dataset_digest], parts=parts)
    return [
        replace(run, record=replace(run.record, config=configs[run.record.config.key]))
        for run in runs
    ]


def _copy(workspace: Workspace, run: Run, source: Path) -> None:
    with workspace.staging() as staging:
        write_run(staging / "run", run, None, ())
        for name in (MODEL, CURVE):
            if (source / name).is_file():
                shutil.copyfile(source / name, staging / "run" / name)
        store.move_into_place({store.folder_of(workspace, run.record): staging / "run"})


def _take_names(workspace: Workspace, dataset: str, theirs: Sequence[Run]) -> dict[str, str]:
    """Give rows the names that they have there. Return those that another row has here."""
    taken = {}
    ours = store.load_runs(workspace, dataset)
    owners = {(run.name, run.record.name) for run in ours}
    aliases = store.load_aliases(workspace.runs / dataset)
    for run in theirs:
        if run.record.config.key in aliases:
            continue
        if any(name == run.alias and row != run.record.name for name, row in owners):
            taken[run.record.name] = run.alias
        else:
            aliases[run.record.config.key] = run.alias
    store.save_aliases(workspace, dataset, aliases)
    return taken


def merge_runs(workspace: Workspace, source: Path, replacing: bool, reporter: Reporter) -> Merged:
    """Copy in the runs that this workspace lacks. Nothing is copied if one of them is damaged.

    Args:
        workspace: Ours.
        source: The folder of theirs, which is only read.
        replacing: Whether theirs wins where both have a run, with different scores.
        reporter: For progress.
    """
    folders = _find_folders(source.expanduser())
    theirs = []
    for folder in folders:
        run = read_run(folder)
        alias = store.load_aliases(folder.parent).get(run.record.config.key, "")
        theirs.append(replace(run, alias=alias))
    manifests = filter(None, (find_manifest(workspace, name) for name in manifest_paths(workspace)))
    digests = {manifest.name: manifest.digest for manifest in manifests}
    merged = Merged()
    for folder, run in zip(folders, _under_our_names(theirs, digests), strict=True):
        config = run.record.config
        is_other = digests.get(config.dataset, config.dataset_digest) != config.dataset_digest
        run = replace(run, on_other_version=is_other)
        target = store.folder_of(workspace, run.record)
        with workspace.changing(target.name, reporter):
            if target.exists() and np.array_equal(read_run(target).scores, run.scores):
                merged.same.append(run)
            elif target.exists() and not replacing:
                merged.conflicting.append(run)
            else:
                _copy(workspace, run, folder)
                merged.added.append(run)
    # Also for the runs that were here, as an earlier merge may have been killed at this point.
    here = [*merged.added, *merged.same]
    for dataset in {run.record.config.dataset for run in here}:
        named = [run for run in here if run.alias and run.record.config.dataset == dataset]
        if named:
            with workspace.changing(f"names-of-{dataset}", reporter):
                merged.taken_names |= _take_names(workspace, dataset, named)
        store.refresh_fusions(workspace, dataset)
    return merged
