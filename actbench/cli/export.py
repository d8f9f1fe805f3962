"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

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
    from actbench.datasets.dataset import open_dataset
    from actbench.datasets.staleness import check_current
    from actbench.interop.denseflow import export as write

    opened = open_dataset(dataset, chosen_home(context, home), flow)
    check_current(opened.cache.workspace, opened.manifest)
    write(opened, out, bound_px=bound, start_index=start_index, reporter=TerminalReporter())
    say(f"Exported {len(opened.videos):,} videos to {out}, with {opened.preset} flow.")
