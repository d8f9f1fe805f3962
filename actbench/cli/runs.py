"""`actbench runs`, which lists, deletes, renames and merges saved runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from actbench._utils.progress import pluralise, ranges_text
from actbench._utils.terminal import TerminalReporter, print_table, say
from actbench._utils.text_table import percent
from actbench.cli.options import (
    DatasetName,
    Home,
    Methods,
    ProtocolName,
    SplitChoice,
    chosen_home,
    chosen_splits,
    listed_numbers,
)
from actbench.errors import InputError, abbreviate
from actbench.protocols.registry import protocol_of, split_title

if TYPE_CHECKING:
    from actbench.results.selection import DatasetRuns
    from actbench.runs.record import Run
    from actbench.workspace import Workspace

app = typer.Typer(help="List, delete, rename and merge saved runs.")


def print_runs(dataset: "DatasetRuns", runs: Sequence["Run"]) -> None:
    """Print a table for each version of a dataset and each protocol, with a line for each row."""
    from actbench.results.picking import picked_notes

    rows = dataset.as_rows(runs)
    tables: dict[tuple[str, str], list[list[str]]] = {}
    for row in sorted(rows, key=lambda row: (row.runs[0].name, row.finished)):
        line = [
            row.marked_name,
            ranges_text(row.splits),
            ranges_text(row.seeds),
            row.finished[:16].replace("T", " "),
            percent(row.score("top1")),
        ]
        tables.setdefault((row.runs[0].dataset, protocol_of(row.record).full_name), []).append(line)
    for (version, protocol), lines in sorted(tables.items()):
        title = f"Runs on {version}, protocol {protocol}"
        if "@" in version:
            title += ". That is not the version now prepared"
        print_table(title, ["Method", "Splits", "Seeds", "Finished, UTC", "Top-1"], lines, 4)
    for note in picked_notes(rows):
        say(note, wrap=True)


def print_all_runs(workspace: "Workspace") -> None:
    """Print the runs on every dataset."""
    from actbench.results.selection import DatasetRuns
    from actbench.runs.store import datasets_with_runs

    for name in datasets_with_runs(workspace):
        dataset = DatasetRuns.load(workspace, name)
        print_runs(dataset, dataset.runs)
    if not datasets_with_runs(workspace):
        say("No runs yet.")


@app.callback(invoke_without_command=True)
def _without_a_command(
    context: typer.Context, dataset: DatasetName = None, home: Home = None
) -> None:
    context.obj = chosen_home(context, home)
    if context.invoked_subcommand is None:
        list_runs(context, dataset=dataset)
    elif dataset:
        raise InputError(f"Put --dataset after `runs {context.invoked_subcommand}`.")


@app.command("list")
def list_runs(
    context: typer.Context,
    methods: Methods = None,
    dataset: DatasetName = None,
    protocol: ProtocolName = None,
    home: Home = None,
) -> None:
    """Show the saved runs, in all versions. `actbench runs` alone does this."""
    from actbench.results.selection import DatasetRuns, Selection
    from actbench.workspace import Workspace

    workspace = Workspace.locate(chosen_home(context, home))
    if methods or dataset or protocol:
        wanted = Selection(dataset, methods or (), protocol=protocol)
        saved = DatasetRuns.load(workspace, wanted.dataset_name)
        print_runs(saved, saved.matching(wanted))
    else:
        print_all_runs(workspace)


@app.command()
def delete(
    context: typer.Context,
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
    from actbench.results.manage import delete_runs, runs_to_delete
    from actbench.results.selection import DatasetRuns, Selection
    from actbench.workspace import Workspace

    if not (methods or dataset or protocol):
        raise InputError("Name the methods or rows to delete, or give --dataset or --protocol.")
    workspace = Workspace.locate(chosen_home(context, home))
    splits = chosen_splits(split)
    wanted = Selection(
        dataset, methods or (), splits if isinstance(splits, list) else None, protocol=protocol
    )
    saved = DatasetRuns.load(workspace, wanted.dataset_name)
    runs = runs_to_delete(workspace, saved, wanted, listed_numbers(seeds, "--seed"))
    print_runs(saved, runs)
    if not yes:
        typer.confirm(f"Delete {pluralise(len(runs), 'run')}?", abort=True, err=True)
    delete_runs(workspace, runs, TerminalReporter())
    say(f"Deleted {pluralise(len(runs), 'run')}.")


@app.command()
def rename(
    context: typer.Context,
    row: Annotated[str, typer.Argument(metavar="ROW", help="A row, or a method that has one.")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="What tables will call it.")],
    dataset: DatasetName = None,
    home: Home = None,
) -> None:
    """Give a row another name. Nothing is trained again."""
    from actbench.results.manage import rename_row
    from actbench.results.selection import Selection
    from actbench.workspace import Workspace

    workspace = Workspace.locate(chosen_home(context, home))
    rename_row(workspace, Selection(dataset, [row]), name, TerminalReporter())
    say(f"Renamed {row} to {name}.")


@app.command()
def merge(
    context: typer.Context,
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
    from actbench.results.merge import merge_runs
    from actbench.results.selection import DatasetRuns
    from actbench.workspace import Workspace

    workspace = Workspace.locate(chosen_home(context, home))
    merged = merge_runs(workspace, source, replace, TerminalReporter())
    for dataset in sorted({run.record.config.dataset for run in merged.added}):
        added = [run for run in merged.added if run.record.config.dataset == dataset]
        print_runs(DatasetRuns.load(workspace, dataset), added)
    for row, name in merged.taken_names.items():
        say(f"They call {row} {name}, which is another row here. Name it with `runs rename`.")
    say(f"Added {pluralise(len(merged.added), 'run')}. Here already: {len(merged.same):,}.")
    if merged.conflicting:
        records = [run.record for run in merged.conflicting]
        names = abbreviate((f"{r.name} on {split_title(r)} with seed {r.seed}" for r in records), 5)
        raise InputError(
            f"Both workspaces have these runs, with different scores, and yours stay: {names}."
            " To take theirs, give --replace."
        )
