"""`actbench flow`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import actbench
from actbench._utils.progress import pluralise
from actbench._utils.terminal import TerminalReporter, say
from actbench.cli.options import Device, Workers


class FlowFormat(StrEnum):
    NPY = "npy"
    FLO = "flo"
    JPG = "jpg"
    VIDEO = "video"


def flow(
    source: Annotated[
        Path, typer.Argument(metavar="PATH", help="A video, or a folder with videos at any depth.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write, or to resume.")],
    output: Annotated[
        FlowFormat,
        typer.Option(
            "--format",
            case_sensitive=False,
            help="NumPy's, Middlebury's, denseflow's JPEG files, or a colour video.",
        ),
    ] = FlowFormat.NPY,
    preset: Annotated[
        str, typer.Option("--flow", metavar="PRESET", help="As for prepare.")
    ] = "tvl1",
    size: Annotated[
        int | None,
        typer.Option(metavar="PX", help="Shrink frames to this short side. Default: their own."),
    ] = None,
    bound: Annotated[
        float | None,
        typer.Option(metavar="PX", help="The flow that is 255 in jpg, or full colour in video."),
    ] = None,
    device: Device = "auto",
    workers: Workers = None,
) -> None:
    """Compute optical flow for a video or a folder, with no labels and no workspace."""
    written = actbench.write_flow(
        source,
        out,
        format=output.value,
        flow=preset,
        size=size,
        bound=bound,
        device=device,
        workers=workers,
        progress=TerminalReporter(),
    )
    if len(written) == 1:
        say(f"The flow is in {next(iter(written.values()))}.")
    else:
        say(f"The flow of {pluralise(len(written), 'video')} is in {out}.")
