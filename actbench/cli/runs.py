"""`actbench runs`, which lists, deletes, renames, merges and bundles saved runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import actbench
from actbench._utils.progress import pluralise
from actbench._utils.terminal import TerminalReporter, print_table, say
from actbench.cli.options import (
    DatasetName,
    DatasetNames,
    Home,
    Methods,
    MetricName,
    ProtocolName,
    RunFlow,
    SplitChoice,
    chosen_splits,
    listed_numbers,
    pass_home_down,
)
from actbench.errors import InputError, abbreviate

if TYPE_CHECKING:
    import pandas as pd


app = typer.Typer(help="List, delete, rename, merge and bundle saved runs.")


def _print_runs(table: "pd.DataFrame") -> None:
    from actbench.results.manage import runs_tables

    for shown in runs_tables(table):
        print_table(shown.title, shown.headers, shown.rows, shown.text_columns, shown.notes)


@app.callback(invoke_without_command=True)
def _without_a_command(
    context: typer.Context, dataset: DatasetName = None, home: Home = None
) -> None:
    pass_home_down(context, home)
    if context.invoked_subcommand is None:
        list_runs(dataset=dataset, home=home)
    elif dataset:
        raise InputError(f"Put --dataset after `runs {context.invoked_subcommand}`.")


@app.command("list")
def list_runs(
    methods: Methods = None,
    dataset: DatasetName = None,
    protocol: ProtocolName = None,
    home: Home = None,
) -> None:
    """Show the saved runs, in all versions. `actbench runs` alone does this."""
    table = actbench.list_runs(methods, dataset, protocol, home=home)
    _print_runs(table)
    if table.empty:
        say("No runs yet.")


@app.command()
def delete(
    methods: Methods = None,
    dataset: DatasetName = None,
    protocol: ProtocolName = None,
    split: SplitChoice = None,
    seeds: Annotated[
        list[str] | None, typer.Option("--seed", metavar="N,...", help="Default: all.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    home: Home = None,
) -> None:
    """Delete runs and their models. It shows them and asks first."""

    def confirm(table: "pd.DataFrame") -> bool:
        _print_runs(table)
        question = f"Delete {pluralise(table.runs.sum(), 'run')}?"
        return yes or typer.confirm(question, abort=True, err=True)

    deleted = actbench.delete_runs(
        methods or None,
        dataset=dataset,
        protocol=protocol,
        splits=chosen_splits(split),
        seeds=listed_numbers(seeds, "--seed") or None,
        yes=confirm,
        home=home,
        progress=TerminalReporter(),
    )
    say(f"Deleted {pluralise(deleted.runs.sum(), 'run')}.")


@app.command()
def rename(
    row: Annotated[str, typer.Argument(metavar="ROW", help="A row, or a method that has one.")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="What tables will call it.")],
    dataset: DatasetName = None,
    home: Home = None,
) -> None:
    """Give a row another name. Nothing is trained again."""
    actbench.rename_runs(row, name, dataset, home=home, progress=TerminalReporter())
    say(f"Renamed {row} to {name}.")


@app.command()
def merge(
    source: Annotated[
        Path, typer.Argument(metavar="DIR", help="Another workspace, or a folder of its runs.")
    ],
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Take theirs where both have a run, with other scores."),
    ] = False,
    home: Home = None,
) -> None:
    """Copy in someone else's runs."""
    from actbench.protocols.registry import split_title

    merged = actbench.merge_runs(source, replace=replace, home=home, progress=TerminalReporter())
    _print_runs(merged.added)
    for row, name in merged.taken_names.items():
        say(f"They call {row} {name}, which is another row here. Name it with `runs rename`.")
    say(f"Added {pluralise(merged.added.runs.sum(), 'run')}. Here already: {len(merged.same):,}.")
    if merged.conflicting:
        records = [run.record for run in merged.conflicting]
        titles = (
            f"{record.name} on {split_title(record)} with seed {record.seed}" for record in records
        )
        raise InputError(
            f"Both workspaces have these runs, with different scores, and yours stay:"
            f" {abbreviate(titles, 5)}. To take theirs, give --replace."
        )


@app.command()
def bundle(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    methods: Methods = None,
    datasets: DatasetNames = None,
    protocol: ProtocolName = None,
    metric: MetricName = None,
    flow: RunFlow = None,
    home: Home = None,
) -> None:
    """Write what another person needs to get the same numbers."""
    folder = actbench.bundle_runs(
        methods, out, datasets, protocol=protocol, metric=metric, flow=flow, home=home
    )
    files = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    say(f"Wrote {abbreviate(map(str, files), 30)} in {folder}. Its README.md has the commands.")
