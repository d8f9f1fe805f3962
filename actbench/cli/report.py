from pathlib import Path
from typing import Annotated

import typer

from actbench.cli.options import (
    Alpha,
    DatasetName,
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
from actbench.cli.terminal import say
from actbench.errors import InputError

_OWN_TITLE = b": actbench report</title>"


def report(
    context: typer.Context,
    methods: Methods = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: report.html, here.")
    ] = None,
    plots: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save each plot as PDF, SVG and PNG.")
    ] = None,
    dataset: DatasetName = None,
    task: TaskName = None,
    split: SplitChoice = None,
    validation: Validation = False,
    pairs: PairChoice = None,
    test: TestChoice = Test.PAIRED,
    alpha: Alpha = 0.05,
    home: Home = None,
) -> None:
    """Write the leaderboard, tests and plots as one HTML file."""
    from actbench.report.page import make_page
    from actbench.results.comparison import compare, run_board
    from actbench.workspace import Workspace

    if out is None:
        out = Path("report.html")
        if out.exists() and _OWN_TITLE not in out.read_bytes():
            raise InputError(f"{out} is not a report. Name it with --out to replace it.")
    workspace = Workspace.locate(chosen_home(context, home))
    board = run_board(workspace, chosen_selection(dataset, methods, split, task, validation, pairs))
    page = make_page(workspace, compare(board, test.value, alpha), plots)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(page, encoding="utf-8")
    say(f"Wrote {out}" + f", and its plots in {plots}" * bool(plots))
