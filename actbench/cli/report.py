"""`actbench report`."""

from pathlib import Path
from typing import Annotated

import typer

import actbench
from actbench._utils.terminal import say
from actbench.cli.compare import MetricName
from actbench.cli.options import (
    Against,
    Alpha,
    DatasetName,
    Home,
    Methods,
    PairChoice,
    ProtocolName,
    SplitChoice,
    TaskName,
    Test,
    TestChoice,
    Validation,
    chosen_home,
    chosen_splits,
    protocol_option,
)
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
    protocol: ProtocolName = None,
    validation: Validation = False,
    pairs: PairChoice = None,
    metric: MetricName = None,
    test: TestChoice = Test.PAIRED,
    alpha: Alpha = 0.05,
    against: Against = None,
    home: Home = None,
) -> None:
    """Write the leaderboard, tests and plots as one HTML file."""
    if out is None:
        out = Path("report.html")
        if out.exists() and _OWN_TITLE not in out.read_bytes():
            raise InputError(f"{out} is not a report. Name it with --out to replace it.")
    results = actbench.load_results(
        dataset,
        methods,
        protocol=protocol_option(protocol, validation, pairs, task),
        splits=chosen_splits(split),
        task=task,
        home=chosen_home(context, home),
    )
    results.report(out, plots=plots, test=test.value, metric=metric, alpha=alpha, against=against)
    say(f"Wrote {out}, and its plots in {plots}" if plots else f"Wrote {out}")
