"""The commands `compare` and `report`."""

from pathlib import Path
from typing import Annotated

import typer

import actbench
from actbench._utils.terminal import err, say
from actbench.cli.options import (
    Against,
    Alpha,
    DatasetNames,
    Home,
    Methods,
    MetricName,
    NameMapping,
    PairChoice,
    ProtocolName,
    SplitChoice,
    TaskName,
    Test,
    TestChoice,
    Validation,
    chosen_splits,
    protocol_option,
)
from actbench.cli.printing import Format, OutputFormat, print_result
from actbench.errors import InputError

_OWN_TITLE = b": actbench report</title>"


def compare(
    methods: Methods = None,
    datasets: DatasetNames = None,
    task: TaskName = None,
    table: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Test your own table of blocks (rows) by methods instead."
        ),
    ] = None,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="The table holds errors or times.")
    ] = False,
    mapping: NameMapping = None,
    split: SplitChoice = None,
    protocol: ProtocolName = None,
    validation: Validation = False,
    pairs: PairChoice = None,
    metric: MetricName = None,
    by_class: Annotated[
        bool, typer.Option("--by-class", help="Add each class's precision, recall, F1 and count.")
    ] = False,
    test: TestChoice = Test.PAIRED,
    alpha: Alpha = 0.05,
    against: Against = None,
    output: OutputFormat = Format.TABLE,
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
    from actbench.results.gate import load_baseline

    if table:
        if datasets or task or split or protocol or validation or pairs or baseline:
            raise InputError(
                "--table is tested by itself, so leave out the options that choose runs."
            )
        if metric or by_class:
            raise InputError("A table has its own scores, so leave out --metric and --by-class.")
        comparison = actbench.compare_table(
            table,
            methods,
            test.value,
            lower_is_better=lower_is_better,
            mapping=mapping or [],
            alpha=alpha,
            against=against,
        )
        print_result(comparison, output)
        return
    if lower_is_better or mapping:
        raise InputError("--lower-is-better and --map go with --table.")
    if baseline and not task and not datasets:
        datasets = load_baseline(baseline).datasets
    results = actbench.load_results(
        datasets,
        methods,
        protocol=protocol_option(protocol, validation, pairs, task),
        splits=chosen_splits(split),
        task=task,
        home=home,
    )
    faults = results.regressions(baseline, tolerance, metric) if baseline else []
    comparison = results.compare(
        test.value, metric=metric, alpha=alpha, against=against, by_class=by_class
    )
    print_result(comparison, output)
    if baseline:
        for line in faults or [f"No row is worse than in {baseline}."]:
            say(line, err)
        raise typer.Exit(bool(faults))


def report(
    methods: Methods = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: report.html, here.")
    ] = None,
    plots: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save each plot as PDF, SVG and PNG.")
    ] = None,
    datasets: DatasetNames = None,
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
        datasets,
        methods,
        protocol=protocol_option(protocol, validation, pairs, task),
        splits=chosen_splits(split),
        task=task,
        home=home,
    )
    results.report(out, plots=plots, test=test.value, metric=metric, alpha=alpha, against=against)
    say(f"Wrote {out}, and its plots in {plots}" if plots else f"Wrote {out}")
