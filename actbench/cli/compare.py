import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from actbench.cli.options import (
    Alpha,
    Home,
    Methods,
    PairChoice,
    SplitChoice,
    TaskName,
    Test,
    TestChoice,
    Validation,
    chosen_home,
    chosen_selection,
)
from actbench.cli.terminal import err, print_table, say
from actbench.errors import InputError

if TYPE_CHECKING:
    from actbench.results.comparison import Comparison


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MD = "md"
    LATEX = "latex"


def print_comparison(comparison: "Comparison", output: Format = Format.TABLE) -> None:
    from actbench.report.as_data import as_csv, as_json
    from actbench.report.comparison_tables import tables
    from actbench.report.markup import as_latex, as_markdown

    if output is Format.JSON:
        print(json.dumps(as_json(comparison), indent=2, allow_nan=False))
    elif output is Format.CSV:
        print(as_csv(comparison), end="")
        for note in comparison.notes:
            say(note, err)
    elif output is Format.TABLE:
        for table in tables(comparison):
            print_table(table.title, table.headers, table.rows, table.text_columns, table.notes)
        for note in comparison.notes:
            say(note, wrap=True)
    else:
        write = as_markdown if output is Format.MD else as_latex
        print(write(tables(comparison), comparison.notes), end="")


def compare(
    context: typer.Context,
    methods: Methods = None,
    datasets: Annotated[
        list[str] | None,
        typer.Option(
            "--dataset", metavar="NAME", help="Default: the only one. Repeat for several."
        ),
    ] = None,
    task: TaskName = None,
    table: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Test your own CSV of blocks (rows) by methods instead."),
    ] = None,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="The table holds errors or times.")
    ] = False,
    split: SplitChoice = None,
    validation: Validation = False,
    pairs: PairChoice = None,
    test: TestChoice = Test.PAIRED,
    alpha: Alpha = 0.05,
    output: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="How to print it.")
    ] = Format.TABLE,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Fail if a method is worse than in this saved JSON."),
    ] = None,
    tolerance: Annotated[
        float, typer.Option(min=0, max=100, metavar="POINTS", help="What --baseline forgives.")
    ] = 1.0,
    home: Home = None,
) -> None:
    """Rank saved runs, and test whether they differ."""
    from actbench.results import comparison
    from actbench.results.baseline import load_baseline
    from actbench.results.selection import chosen_rows
    from actbench.workspace import Workspace

    workspace = Workspace.locate(chosen_home(context, home))
    names = list(dict.fromkeys(map(str.lower, datasets or [])))
    first, others = next(iter(names), None), names[1:]
    if table and (first or task or split or validation or pairs or baseline):
        raise InputError("--table is tested by itself, so leave out the options that choose runs.")
    if lower_is_better and not table:
        raise InputError("--lower-is-better goes with --table.")
    if baseline and others:
        raise InputError("--baseline is for one dataset.")
    recorded = baseline and load_baseline(baseline)
    if recorded and not task:
        first = first or recorded.leaderboard[0].dataset
    wanted = chosen_selection(first, methods, split, task, validation, pairs)
    if table:
        board = comparison.table_board(table, methods or [], lower_is_better)
    elif others:
        board = comparison.datasets_board(workspace, names, wanted)
    else:
        board = comparison.run_board(workspace, wanted)
    print_comparison(comparison.compare(board, test.value, alpha), output)
    if recorded:
        recorded = recorded.only(methods) if methods else recorded
        faults = list(recorded.faults(chosen_rows(workspace, wanted)[0], tolerance / 100))
        for line in faults or [f"No row is worse than in {baseline}."]:
            say(line, err)
        raise typer.Exit(bool(faults))
