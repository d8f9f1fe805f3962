"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

import actbench
from actbench._utils.terminal import TerminalReporter, say
from actbench.cli.options import DatasetName, Home, PreparedFlow, chosen_home


def export(
    context: typer.Context,
    out: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or one to resume.")],
    dataset: DatasetName = None,
    flow: PreparedFlow = None,
    bound: Annotated[
        float, typer.Option(metavar="PX", help="The flow that is stored as 255.")
    ] = 20,
    start_index: Annotated[
        int, typer.Option(min=0, max=1, metavar="0|1", help="The number of the first file.")
    ] = 0,
    home: Home = None,
) -> None:
    """Write frames and flow as denseflow's JPEG files, with lists for mmaction2 and TSN."""
    opened = actbench.open_dataset(dataset, chosen_home(context, home), flow)
    folders = actbench.export(
        out, opened, flow=flow, bound=bound, start_index=start_index, progress=TerminalReporter()
    )
    say(f"Exported {len(folders):,} videos to {out}, with {opened.preset} flow.")
