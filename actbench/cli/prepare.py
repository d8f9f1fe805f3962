from pathlib import Path
from typing import Annotated

import typer

from actbench.cli.options import Device, Home, chosen_home
from actbench.cli.terminal import TerminalReporter, say
from actbench.flow.presets import DEFAULT_PRESET, PRESETS


def prepare(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="ucf101, hmdb51 or jhmdb.")],
    sources: Annotated[
        list[Path] | None,
        typer.Option(
            "--from",
            metavar="DIR",
            help="A folder with videos or split lists; repeat for more. Default: the last ones.",
        ),
    ] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Accept a subset of the videos. Results say so.")
    ] = False,
    flow: Annotated[
        str, typer.Option(metavar="PRESET", help=f"One of {', '.join(PRESETS)}.")
    ] = DEFAULT_PRESET,
    encode: Annotated[
        str, typer.Option(metavar="mos,xy", help="Store these encodings, for faster reading.")
    ] = "",
    device: Device = "auto",
    workers: Annotated[
        int | None,
        typer.Option(
            min=1, max=1024, metavar="N", help="Videos at a time. Default: one a core, or 16 a GPU."
        ),
    ] = None,
    home: Home = None,
) -> None:
    """Check a dataset, decode it and cache its optical flow."""
    from actbench.datasets.manifest import find_manifest
    from actbench.datasets.official import find_official
    from actbench.prepare import prepare as prepare_dataset
    from actbench.workspace import Workspace

    workspace, name = Workspace.locate(chosen_home(context, home)), name.lower()
    if not sources and (before := find_manifest(workspace, name)):
        sources = list(before.sources)
    catalogue = find_official(name, sources or [], partial)
    encodings = encode.lower().replace(",", " ").split()
    manifest = prepare_dataset(
        workspace, catalogue, TerminalReporter(), flow, encodings, device, workers
    )
    frames = sum(video.frames or 0 for video in manifest.videos)
    say(
        f"{name}{' (partial)' * manifest.partial} is ready in {workspace.root}:"
        f" {len(manifest.videos):,} videos, {frames:,} frames, {flow} flow."
    )
