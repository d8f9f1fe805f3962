import json
from collections.abc import Iterator
from enum import StrEnum
from itertools import combinations
from typing import TYPE_CHECKING, Annotated

import typer

from actbench.cli.options import (
    DatasetName,
    Home,
    SplitChoice,
    TaskName,
    Validation,
    chosen_home,
    chosen_splits,
)
from actbench.cli.terminal import percent, print_table, say
from actbench.errors import InputError
from actbench.evaluation.terms import PLUS

if TYPE_CHECKING:
    from actbench.report.comparison import Comparison
    from actbench.report.leaderboard import Row


class Test(StrEnum):
    NEMENYI = "nemenyi"


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


_LONG_NAME = 20
_METRICS = {"top1": "top-1", "mean_class_accuracy": "mean class accuracy"}


def _cell(name: str) -> str:
    """A long fusion gets a line for each part, or a narrow table would break it anywhere."""
    return PLUS.sub("\n+", name) if len(name) > _LONG_NAME else name


def _leaderboard_lines(comparison: "Comparison", row: "Row") -> Iterator[list[str]]:
    splits = [row.on([split]) for split in row.splits] if len(row.splits) > 1 else []
    for part in (row, *splits):
        line = [
            _cell(row.name) + " (control)" * row.record.control if part is row else "",
            (row.record.provenance.pretraining or "none") if part is row else "",
            ",".join(map(str, part.splits)),
            str(len(part.seeds)),
            percent(part.top1),
            percent(part.mean_class_accuracy),
        ]
        figure = comparison.published_figure(part)
        yield line + ["" if figure is None else percent(figure)] * bool(comparison.published)


def _print_test(comparison: "Comparison") -> None:
    if not (test := comparison.test):
        return
    names = [_cell(row.name) for row in comparison.tested]
    order = sorted(range(len(names)), key=lambda index: test.ranks[index])
    print_table(
        f"Friedman, with {test.blocks} classes as blocks:"
        f" chi-squared = {test.statistic:.2f}, p = {test.p:.3g}",
        ["Method", "Mean rank"],
        ([names[index], f"{test.ranks[index]:.2f}"] for index in order),
    )
    print_table(
        f"Nemenyi at {test.alpha}: critical difference = {test.critical_difference:.2f}",
        ["Method", "Against", "Verdict", "Rank gap", "p"],
        (
            [
                names[a],
                names[b],
                "better" if test.differ(a, b) else "not significant",
                f"{test.ranks[b] - test.ranks[a]:.2f}",
                f"{test.p_values[a, b]:.3g}",
            ]
            for a, b in combinations(order, 2)
        ),
        text_columns=3,
    )


def print_comparison(comparison: "Comparison") -> None:
    published, title = comparison.published, comparison.rows[0].record.dataset_title
    print_table(
        f"Leaderboard: {title}, by {_METRICS[comparison.rank_by]}",
        ["Method", "Pretraining", "Splits", "Seeds", "Top-1", "Mean class"]
        + ["Published"] * bool(published),
        (line for row in comparison.rows for line in _leaderboard_lines(comparison, row)),
        text_columns=3,
    )
    if published:
        say(f"Published: {_METRICS[published.metric]} in {published.source}.\n")
    _print_test(comparison)
    for note in comparison.notes:
        say(note)


def compare(
    context: typer.Context,
    methods: Annotated[
        list[str] | None,
        typer.Argument(metavar="[METHOD]...", help="Methods or row names. Default: all."),
    ] = None,
    dataset: DatasetName = None,
    task: TaskName = None,
    split: SplitChoice = None,
    test: Annotated[
        Test, typer.Option(case_sensitive=False, help="The significance test.")
    ] = Test.NEMENYI,
    output: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="How to print it.")
    ] = Format.TABLE,
    validation: Validation = False,
    home: Home = None,
) -> None:
    """Rank saved runs, and test whether they differ."""
    from actbench.report.comparison import compare as compare_runs
    from actbench.workspace import Workspace

    workspace = Workspace.locate(chosen_home(context, home))
    if task:
        from actbench.evaluation.tasks import load_task

        if dataset:
            raise InputError("A task names its own dataset. Give --task or --dataset, not both.")
        chosen = load_task(task)
        splits = chosen_splits(split, chosen.splits)
        comparison = compare_runs(
            workspace, chosen.dataset, methods or [], splits, chosen, validation
        )
    else:
        comparison = compare_runs(
            workspace, dataset, methods or [], chosen_splits(split), None, validation
        )
    if output is Format.JSON:
        print(json.dumps(comparison.as_json(), indent=2, allow_nan=False))
    else:
        print_comparison(comparison)
