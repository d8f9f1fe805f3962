from pathlib import Path
from typing import Annotated

import typer

from actbench.cli.options import DatasetName, Home, chosen_home
from actbench.cli.terminal import TerminalReporter, say
from actbench.errors import InputError


def show(
    context: typer.Context,
    video: Annotated[
        str, typer.Argument(metavar="VIDEO", help="An id (class/stem), a stem, or the file's path.")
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
    flow: Annotated[
        str | None, typer.Option(metavar="PRESET", help="Default: the flow that was prepared.")
    ] = None,
    home: Home = None,
) -> None:
    """Draw a clip with its flow: colour wheel, x, y, magnitude and orientation."""
    from actbench.dataset import open_dataset
    from actbench.report.pictures import save_picture

    chosen = open_dataset(dataset, chosen_home(context, home), flow).find(video)
    if out is None:
        out = Path(f"{chosen.path.stem}.png")
        if out.exists():
            raise InputError(
                f"{out} exists. Name it with --out to replace it, or name another file."
            )
    save_picture(chosen, out, frame, count, TerminalReporter())
    say(f"Wrote {out}")
