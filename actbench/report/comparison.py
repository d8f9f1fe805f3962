"""A leaderboard and its significance test, from the runs in a workspace."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from actbench.datasets.manifest import choose_dataset, find_manifest
from actbench.errors import InputError, some
from actbench.evaluation.metrics import Metric
from actbench.evaluation.runs import Run, datasets_with_runs, load_runs
from actbench.evaluation.tasks import Published, Task
from actbench.report.leaderboard import Row, make_rows, rank, select_rows
from actbench.stats.nemenyi import Nemenyi, nemenyi
from actbench.workspace import Workspace


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    tested: list[Row]  # in the order of the test's ranks and p-values
    test: Nemenyi | None
    notes: list[str]
    rank_by: Metric = "top1"
    published: Published | None = None

    def published_figure(self, row: Row) -> float | None:
        method = row.record.setup.method
        return self.published.figure(method, row.splits) if self.published else None

    def _published_json(self, row: Row) -> dict[str, Any] | None:
        if not self.published or (value := self.published_figure(row)) is None:
            return None
        return {"value": value, "metric": self.published.metric, "source": self.published.source}

    def as_json(self) -> dict[str, Any]:
        test = self.test and _test_json(self.test, [row.name for row in self.tested])
        rows = [_row_json(row) | {"published": self._published_json(row)} for row in self.rows]
        return {"leaderboard": rows, "ranked_by": self.rank_by, "test": test, "notes": self.notes}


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
        "validation": record.setup.validation,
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


def current_runs(
    workspace: Workspace, name: str | None, validation: bool
) -> tuple[list[Run], list[str]]:
    """The runs on one version of a dataset: the prepared one if it has any, or else the latest."""
    if not (choices := datasets_with_runs(workspace)):
        raise InputError(f"There are no runs in {workspace.root}. Make one with `actbench run`.")
    dataset = choose_dataset(choices, name, "dataset with runs")
    runs = [
        run for run in load_runs(workspace, dataset) if run.record.setup.validation == validation
    ]
    if not runs:
        raise InputError(
            f"All runs on {dataset} were made {'without' if validation else 'with'} --validation."
        )
    manifest = find_manifest(workspace, dataset)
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
    validation: bool = False,
) -> Comparison:
    """Compare the named rows, or else all of the task's, or else all."""
    runs, notes = current_runs(workspace, dataset, validation or bool(task and task.validation))
    rank_by, published = (task.rank_by, task.published) if task else ("top1", None)
    if task and not (runs := [run for run in runs if task.covers(run.record.setup)]):
        raise InputError("This task has no runs yet. Make them with `actbench run --task`.")
    rows = make_rows(runs)
    rows, more_notes = rank(select_rows(rows, names) if names else rows, splits, rank_by)
    notes += more_notes
    tested = [row for row in rows if names or not row.record.control]
    if need := _what_a_test_needs(tested, rows):
        return Comparison(rows, [], None, [*notes, need], rank_by, published)
    if len(tested) < len(rows):
        notes.append("Controls are tested only when named, as they widen the critical difference.")
    test = nemenyi(np.column_stack([row.class_accuracies for row in tested]))
    if test.critical_difference > len(tested) - 1:
        notes.append(f"With only {test.blocks} classes, no pair can differ significantly.")
    return Comparison(rows, tested, test, notes, rank_by, published)


def find_run(
    workspace: Workspace, dataset: str | None, name: str, split: int | None, seed: int | None
) -> Run:
    """The run of one row, by default with the lowest split and seed."""
    rows = select_rows(make_rows(current_runs(workspace, dataset, False)[0]), [name])
    row, *others = [row for row in rows if row.name == name] or rows
    if others:
        raise InputError(f"{name} has several rows. Name one: {some((r.name for r in rows), 20)}.")
    runs = {(run.record.split, run.record.seed): run for run in row.runs}
    if not (fitting := [(k, n) for k, n in runs if split in (None, k) and seed in (None, n)]):
        made = some((f"split {k} with seed {n}" for k, n in sorted(runs)), 10)
        raise InputError(f"{row.name} was not run so. It has {made}.")
    return runs[min(fitting)]
