"""A leaderboard and its significance test, from the runs in a workspace."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from actbench.datasets.manifest import choose_dataset, find_manifest
from actbench.errors import InputError, some
from actbench.evaluation.runs import Run, datasets_with_runs, load_runs
from actbench.evaluation.tasks import Task
from actbench.report.leaderboard import Row, make_rows, rank, select_rows
from actbench.stats.nemenyi import Nemenyi, nemenyi
from actbench.workspace import Workspace


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    tested: list[Row]  # in the order of the test's ranks and p-values
    test: Nemenyi | None
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        test = self.test and _test_json(self.test, [row.name for row in self.tested])
        return {"leaderboard": list(map(_row_json, self.rows)), "test": test, "notes": self.notes}


def _accuracies(row: Row) -> dict[str, float]:
    return {"top1": row.top1, "mean_class_accuracy": row.mean_class_accuracy}


def _row_json(row: Row) -> dict[str, Any]:
    record = row.record
    return {
        "name": row.name,
        "method": record.setup.method,
        "recipe": record.setup.recipe,
        "dataset": record.setup.dataset,
        "splits": row.splits,
        "seeds": row.seeds,
        **_accuracies(row),
        "by_split": {str(split): _accuracies(row.on([split])) for split in row.splits},
        "flow": record.provenance.flow,
        "pretraining": record.provenance.pretraining,
        "control": record.control,
        "partial": record.partial,
        "excluded": list(record.excluded),
        "generated": record.generated,
    }


def _test_json(test: Nemenyi, names: Sequence[str]) -> dict[str, Any]:
    return {
        "name": "nemenyi",
        "blocks": test.blocks,
        "block_kind": "classes",
        "alpha": test.alpha,
        "friedman": {"statistic": test.statistic, "p": test.p},
        "critical_difference": test.critical_difference,
        "ranks": dict(zip(names, test.ranks.tolist(), strict=True)),
        "p_values": {
            name: {other: p for other, p in zip(names, line, strict=True) if other != name}
            for name, line in zip(names, test.p_values.tolist(), strict=True)
        },
    }


def current_runs(workspace: Workspace, dataset: str) -> tuple[list[Run], list[str]]:
    """The runs on one version of a dataset: the prepared one if it has any, or else the latest."""
    runs, manifest = load_runs(workspace, dataset), find_manifest(workspace, dataset)
    notes = []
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
    return current, notes


def _what_a_test_needs(tested: Sequence[Row], rows: Sequence[Row]) -> str | None:
    if len(tested) < 2:
        remedy = "Run another method" + (", or name a control" if len(rows) > len(tested) else "")
        return f"A test needs at least 2 methods, and has {len(tested)}. {remedy}."
    if len(tested[0].class_accuracies) < 2:
        return "A test needs test videos in at least 2 classes, and has them in 1."
    return None


def compare(
    workspace: Workspace,
    dataset: str | None = None,
    names: Sequence[str] = (),
    splits: Sequence[int] | None = None,
    task: Task | None = None,
) -> Comparison:
    """Compare the named rows, or else all of the task's, or else all."""
    if not (choices := datasets_with_runs(workspace)):
        raise InputError(f"There are no runs in {workspace.root}. Make one with `actbench run`.")
    runs, notes = current_runs(workspace, choose_dataset(choices, dataset, "dataset with runs"))
    if task and not (runs := [run for run in runs if task.covers(run.record.setup)]):
        raise InputError("This task has no runs yet. Make them with `actbench run --task`.")
    rows = make_rows(runs)
    rows, more_notes = rank(select_rows(rows, names) if names else rows, splits)
    notes += more_notes
    tested = [row for row in rows if names or not row.record.control]
    if need := _what_a_test_needs(tested, rows):
        return Comparison(rows, [], None, [*notes, need])
    if len(tested) < len(rows):
        notes.append("Controls are tested only when named, as they widen the critical difference.")
    test = nemenyi(np.column_stack([row.class_accuracies for row in tested]))
    if test.critical_difference > len(tested) - 1:
        notes.append(f"With only {test.blocks} classes, no pair can differ significantly.")
    return Comparison(rows, tested, test, notes)
