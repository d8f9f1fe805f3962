"""Saved runs, as the Python API hands them over."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actbench._utils.code_digest import reading_code_anew
from actbench._utils.records import write_whole
from actbench.api.arguments import PathLike, listed, method_name, split_numbers_of
from actbench.datasets.manifest import Manifest
from actbench.errors import InputError
from actbench.experiment.tasks import load_task
from actbench.metrics.accuracy import mean_class_accuracy, top1
from actbench.protocols.registry import ProtocolChoice, protocol_of
from actbench.results.across_datasets import shared_leaderboard, with_shared_names
from actbench.results.comparison import Comparison, TestName, compare
from actbench.results.leaderboard import Leaderboard, runs_leaderboard
from actbench.results.rows import Row, make_rows
from actbench.results.selection import DatasetRuns, Selection
from actbench.runs.record import Run
from actbench.runs.store import folder_of, related_runs
from actbench.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

    from actbench.experiment.names import MethodChoice

_COLUMNS = ["method", "dataset", "protocol", "split", "seed", "top1", "mean_class_accuracy"]
_PICKED_COLUMN = "picked_on_test"


def _line(row: Row, run: Run) -> dict[str, Any]:
    record = run.record
    line = {
        "method": row.name,
        "dataset": run.dataset,
        "protocol": protocol_of(record).full_name,
        "split": record.split,
        "seed": record.seed,
        "top1": top1(run),
        "mean_class_accuracy": mean_class_accuracy(run),
    }
    line |= {name: metric(run) for name, metric in protocol_of(record).metrics().items()}
    if record.chosen:
        line["chosen"] = record.chosen
    return line | {_PICKED_COLUMN: record.split in row.picked_splits}


@dataclass(frozen=True, repr=False)
class Results:
    """Some saved runs, from `actbench.run` or `actbench.load_results`."""

    _workspace: Workspace
    _datasets: Sequence[tuple[DatasetRuns, Selection]]

    @classmethod
    def of_runs(
        cls, workspace: Workspace, runs: Sequence[Run], manifest: Manifest, wanted: Selection
    ) -> "Results":
        """Return the results that hold just those runs, which are on the prepared dataset."""
        own = {folder_of(workspace, run.record) for run in runs}
        others = list(related_runs(workspace, [run.record.config for run in runs], own).values())
        return cls(workspace, [(DatasetRuns(runs, manifest, others), wanted)])

    @cached_property
    def _runs_by_dataset(self) -> list[tuple[DatasetRuns, list[Run]]]:
        found = []
        for dataset, wanted in self._datasets:
            runs = dataset.of_one_version(dataset.matching(wanted), notes=[])
            if wanted.splits:
                runs = [run for run in runs if run.record.split in wanted.splits]
            found.append((dataset, runs))
        return found

    @cached_property
    def runs(self) -> list[Run]:
        """The runs, each with its `scores` (videos, classes), `labels` and `predictions`."""
        return [run for _, runs in self._runs_by_dataset for run in runs]

    def to_dataframe(self) -> "pd.DataFrame":
        """Return a line for each run, with its accuracies as fractions.

        The columns are `method`, `dataset`, `protocol`, `split`, `seed`, `top1` and
        `mean_class_accuracy`, then any metrics that the protocol adds, `chosen` if any run chose
        among several settings, and last `picked_on_test`: whether the run's test videos helped
        to choose its setting.
        """
        import pandas as pd

        lines = []
        for dataset, runs in self._runs_by_dataset:
            rows = dataset.picks.marked(make_rows(runs))
            lines += [_line(row, run) for row in rows for run in row.runs]
        frame = pd.DataFrame(lines) if lines else pd.DataFrame(columns=[*_COLUMNS, _PICKED_COLUMN])
        frame[_PICKED_COLUMN] = frame.pop(_PICKED_COLUMN)  # after every protocol's metrics
        return frame.sort_values(_COLUMNS[:5], ignore_index=True)

    def _leaderboard(self, protocol: ProtocolChoice | None) -> Leaderboard:
        if not self._datasets:
            raise InputError("There are no runs to compare.")
        selected = [
            (dataset, replace(wanted, protocol=protocol or wanted.protocol))
            for dataset, wanted in self._datasets
        ]
        if len(selected) == 1:
            return runs_leaderboard(*selected[0])
        return shared_leaderboard(self._workspace, selected)

    def compare(
        self,
        test: TestName = "paired",
        *,
        alpha: float = 0.05,
        against: str | None = None,
        protocol: ProtocolChoice | None = None,
    ) -> Comparison:
        """Return the leaderboard with a significance test.

        It prints as `actbench compare` does, and a notebook shows it as tables.

        Args:
            test: `paired`, `nemenyi` or `wilcoxon`.
            alpha: The chance of any false verdict.
            against: A row. Only the others' differences from it are then tested.
            protocol: The one to compare under, if there are runs under several.
        """
        return compare(self._leaderboard(protocol), test, alpha, against)

    def report(
        self,
        out: str | os.PathLike[str],
        *,
        plots: str | os.PathLike[str] | None = None,
        test: TestName = "paired",
        alpha: float = 0.05,
        against: str | None = None,
        protocol: ProtocolChoice | None = None,
    ) -> None:
        """Write the page of `actbench report` to `out`, and any plots to the folder `plots`."""
        from actbench.results.render.page import make_page

        if len(self._datasets) > 1:
            raise InputError("A report covers one dataset. Load the results of one.")
        comparison = self.compare(test, alpha=alpha, against=against, protocol=protocol)
        page = make_page(self._workspace, comparison, Path(plots) if plots else None)
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        write_whole(Path(out), page)

    def regressions(self, baseline: str | os.PathLike[str], tolerance: float = 1.0) -> list[str]:
        """Return a sentence for each row that fails the gate of `compare --baseline`.

        Args:
            baseline: A file of what `compare --format json` printed.
            tolerance: The fall that is forgiven, in points.
        """
        from actbench.results.gate import load_baseline

        if len(self._datasets) != 1:
            raise InputError("A baseline covers one dataset. Give --dataset once.")
        ((dataset, wanted),) = self._datasets
        rows, _ = dataset.rows(wanted)
        recorded = load_baseline(Path(baseline))
        if wanted.names:
            recorded = recorded.only(wanted.row_names, rows)
        return recorded.faults(rows, self._workspace, tolerance / 100)

    def __len__(self) -> int:
        return len(self.runs)

    def __repr__(self) -> str:
        return repr(self.to_dataframe())

    def _repr_html_(self) -> str:
        return str(self.to_dataframe().to_html(max_rows=60))


@reading_code_anew()
def load_results(
    dataset: str | Sequence[str] | None = None,
    methods: "MethodChoice | Iterable[MethodChoice] | None" = None,
    protocol: ProtocolChoice | None = None,
    splits: int | Iterable[int] | str | None = None,
    *,
    task: PathLike | None = None,
    home: PathLike | None = None,
) -> Results:
    """Return saved runs.

    Args:
        dataset: A name, `"NAME@VERSION"` for an earlier version, or several names, which then are
            the blocks of a test. Default: the only one that has runs.
        methods: Names of methods or rows, or classes. Default: all.
        protocol: Default: all.
        splits: Default: all.
        task: A task's name or file, for its dataset, protocol, methods and published figures.
        home: The workspace.
    """
    workspace = Workspace.locate(home)
    datasets: list[str | None] = list(dict.fromkeys(name.lower() for name in listed(dataset)))
    chosen_task = load_task(task) if task else None
    if chosen_task:
        if any(name and name.partition("@")[0] != chosen_task.dataset for name in datasets):
            raise InputError("A task names its own dataset. Give --task or --dataset, not both.")
        datasets = datasets or [chosen_task.dataset]
        protocol = protocol or chosen_task.protocol
    names = [method_name(method) for method in listed(methods)]
    loaded = []
    for name in datasets or [None]:
        wanted = Selection(
            dataset=name,
            names=names,
            splits=split_numbers_of(splits, chosen_task.splits if chosen_task else None),
            task=chosen_task,
            protocol=protocol,
        )
        loaded.append((DatasetRuns.load(workspace, wanted.dataset_name), wanted))
    if len(loaded) > 1 and names:
        loaded = with_shared_names(workspace, loaded)
    for runs, wanted in loaded:
        runs.matching(wanted)  # so that a wrong name fails here
    return Results(workspace, loaded)
