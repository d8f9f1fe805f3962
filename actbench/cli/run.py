"""`actbench run`."""

from typing import Annotated

import typer

import actbench
from actbench._utils.terminal import TerminalReporter
from actbench.cli.options import (
    DatasetName,
    Device,
    Force,
    Home,
    PairChoice,
    PreparedFlow,
    ProtocolName,
    Scheduler,
    Settings,
    ShardChoice,
    SplitChoice,
    TaskName,
    Validation,
    chosen_home,
    chosen_splits,
    listed_numbers,
    protocol_option,
)


def run(
    context: typer.Context,
    methods: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="METHOD...", help="See `actbench list`, or give FILE.py:CLASS. a+2*b fuses two."
        ),
    ] = None,
    dataset: DatasetName = None,
    task: TaskName = None,
    split: SplitChoice = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="paper, small or tiny. Default: the task's, or else small."
        ),
    ] = None,
    flow: PreparedFlow = None,
    device: Device = "auto",
    seeds: Annotated[
        list[str] | None,
        typer.Option("--seed", metavar="N,...", help="One or several. Default: 0, or the task's."),
    ] = None,
    settings: Settings = None,
    protocol: ProtocolName = None,
    validation: Validation = False,
    pairs: PairChoice = None,
    force: Force = False,
    scheduler: Scheduler = None,
    shard: ShardChoice = None,
    home: Home = None,
) -> None:
    """Train and evaluate methods, and save their scores."""
    from actbench._utils.terms import parse_settings
    from actbench.experiment.variants import as_sweeps

    actbench.run(
        methods,
        dataset=dataset,
        protocol=protocol_option(protocol, validation, pairs, task),
        splits=chosen_splits(split),
        seeds=listed_numbers(seeds, "--seed"),
        task=task,
        recipe=recipe,
        settings=as_sweeps(parse_settings(settings or [])),
        flow=flow,
        force=force,
        device=device,
        scheduler=scheduler,
        shard=shard,
        home=chosen_home(context, home),
        progress=TerminalReporter(),
    )
