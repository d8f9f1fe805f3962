"""Which saved runs may stand side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from actbench.datasets.manifest import Manifest, choose_dataset, find_manifest
from actbench.errors import InputError, some
from actbench.experiment.protocols import Pairs
from actbench.experiment.runs import Run, datasets_with_runs, load_runs
from actbench.experiment.tasks import Task
from actbench.results.rows import Row, make_rows, select_rows
from actbench.workspace import Workspace


@dataclass(frozen=True)
class Selection:
    dataset: str | None = None
    names: Sequence[str] = ()  # methods or rows; none means all
    splits: Sequence[int] | None = None
    task: Task | None = None
    validation: bool = False
    pairs: Pairs | None = None


def _of_one_protocol(runs: list[Run], wanted: Selection, notes: list[str]) -> list[Run]:
    dataset = runs[0].record.setup.dataset
    if not (runs := [run for run in runs if run.record.setup.validation == wanted.validation]):
        how = "without" if wanted.validation else "with"
        raise InputError(f"All runs on {dataset} were made {how} --validation.")
    protocols, pairs = {run.record.setup.pairs for run in runs}, wanted.pairs
    if not (pairs or wanted.task) and len(protocols) == 1:
        (pairs,) = protocols
    if pairs not in protocols:
        if wanted.task or pairs:
            option = "--task" if wanted.task else "--pairs"
            raise InputError(f"That has no runs yet. Make them with `actbench run {option}`.")
        raise InputError(
            f"{dataset} has runs on several sets of pairs. Choose with --task or --pairs."
        )
    if len(protocols) > 1 and not (pairs or wanted.task):
        notes.append("Runs on class pairs are left out. See them with --task or --pairs.")
    return [run for run in runs if run.record.setup.pairs == pairs]


def _of_one_version(runs: list[Run], manifest: Manifest | None, notes: list[str]) -> list[Run]:
    """The prepared one if it has any runs, or else that of the latest."""
    dataset = runs[0].record.setup.dataset
    if manifest and any(run.record.setup.dataset_digest == manifest.digest for run in runs):
        version = manifest.digest
    else:
        latest = max(runs, key=lambda run: run.record.provenance.finished)
        version = latest.record.setup.dataset_digest
        if manifest:
            notes.append(f"These runs are on other videos than the {dataset} now prepared.")
    current = [run for run in runs if run.record.setup.dataset_digest == version]
    if others := len(runs) - len(current):
        notes.append(
            f"Runs left out for being on another subset or version of {dataset}: {others}."
        )
    if excluded := current[0].record.excluded:
        notes.append(f"Bad videos left out with --skip-bad: {some(excluded, 10)}.")
    return current


def _with_groups(runs: list[Run], manifest: Manifest | None, notes: list[str]) -> list[Run]:
    """Runs of format 1 did not record them."""
    if not (lacking := {each for run in runs if not run.record.groups for each in run.record.ids}):
        return runs
    groups = {video.id: video.group for video in manifest.every_video} if manifest else {}
    groups |= {
        i: g for run in runs for i, g in zip(run.record.ids, run.record.groups, strict=False)
    }
    if unknown := lacking.difference(groups):
        notes.append(
            f"The sources of {len(unknown):,} videos are not known, so each counts as its own."
        )
    return [
        Run(replace(run.record, groups=tuple(groups.get(i, i) for i in run.record.ids)), run.scores)
        for run in runs
    ]


def chosen_rows(workspace: Workspace, wanted: Selection) -> tuple[list[Row], list[str]]:
    """The named rows, or else the task's, or else all. Also, notes on what was left out."""
    if not (choices := datasets_with_runs(workspace)):
        raise InputError(f"There are no runs in {workspace.root}. Make one with `actbench run`.")
    dataset, notes = choose_dataset(choices, wanted.dataset, "dataset with runs"), list[str]()
    manifest = find_manifest(workspace, dataset)
    runs = _of_one_protocol(load_runs(workspace, dataset), wanted, notes)
    runs = _with_groups(_of_one_version(runs, manifest, notes), manifest, notes)
    if wanted.task and not (runs := [run for run in runs if wanted.task.covers(run.record.setup)]):
        raise InputError("This task has no runs yet. Make them with `actbench run --task`.")
    rows = make_rows(runs)
    return select_rows(rows, wanted.names) if wanted.names else rows, notes


def find_run(workspace: Workspace, wanted: Selection, seed: int | None) -> Run:
    """The run of the one named row, by default with the lowest split and seed."""
    (name,), (rows, _) = wanted.names, chosen_rows(workspace, wanted)
    row, *others = [row for row in rows if row.name == name] or rows
    if others:
        raise InputError(f"{name} has several rows. Name one: {some((r.name for r in rows), 20)}.")
    runs = {(run.record.split, run.record.seed): run for run in row.runs}
    splits = wanted.splits or row.splits
    if not (fitting := [(k, n) for k, n in runs if k in splits and seed in (None, n)]):
        made = some((f"split {k} with seed {n}" for k, n in sorted(runs)), 10)
        raise InputError(f"{row.name} was not run so. It has {made}.")
    return runs[min(fitting)]
