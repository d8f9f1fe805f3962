"""`actbench show`."""

from pathlib import Path
from typing import Annotated

import typer

import actbench
from actbench._utils.terminal import TerminalReporter, say
from actbench.cli.options import (
    DatasetName,
    Home,
    PairChoice,
    PreparedFlow,
    ProtocolName,
    TaskName,
    chosen_home,
    protocol_option,
)


def show(
    context: typer.Context,
    name: Annotated[
        str,
        typer.Argument(
            metavar="VIDEO|METHOD", help="A file, or an id or stem in a dataset. Or a run of csp."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .png, .jpg or .gif. Default: STEM.png, here."),
    ] = None,
    frame: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="From 0. Default: the middle, or a GIF's start."),
    ] = None,
    count: Annotated[
        int, typer.Option(min=1, max=1000, metavar="N", help="The most frames in a GIF.")
    ] = 100,
    dataset: DatasetName = None,
    flow: PreparedFlow = None,
    task: TaskName = None,
    protocol: ProtocolName = None,
    pairs: PairChoice = None,
    split: Annotated[
        int | None, typer.Option(metavar="K", help="A run's split or pair. Default: the lowest.")
    ] = None,
    home: Home = None,
) -> None:
    """Draw a clip with its flow, or the pixels and patterns that csp has learnt."""
    path = actbench.show(
        name,
        out,
        frame=frame,
        count=count,
        dataset=dataset,
        flow=flow,
        task=task,
        protocol=protocol_option(protocol, False, pairs, task),
        split=split,
        home=chosen_home(context, home),
        progress=TerminalReporter(),
    )
    say(f"Wrote {path}")
