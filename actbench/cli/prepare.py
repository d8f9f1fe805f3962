"""The `prepare` command."""

from pathlib import Path
from typing import Annotated

import typer

from actbench.cli.options import Device, Home, NameMapping, Scheduler, ShardChoice, chosen_home
from actbench.cli.terminal import TerminalReporter, say
from actbench.flow.presets import DEFAULT_PRESET, NO_FLOW, PRESETS


def prepare(
    context: typer.Context,
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="ucf101, hmdb51, jhmdb, or a name for your own.")
    ],
    sources: Annotated[
        list[Path] | None,
        typer.Option(
            "--from",
            metavar="PATH",
            help="A folder or archive; repeat for more. Default: the last ones, or else download.",
        ),
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A CSV of video, label, and optionally group and split."),
    ] = None,
    mapping: NameMapping = None,
    mirrors: Annotated[
        list[str] | None,
        typer.Option(
            "--mirror",
            metavar="URL",
            envvar="ACTBENCH_MIRROR",
            help="A web folder of the archives, to try first; repeat for more.",
        ),
    ] = None,
    download: Annotated[
        bool, typer.Option("--download", help="Download, though --from was given last time.")
    ] = False,
    partial: Annotated[
        bool, typer.Option("--partial", help="Accept a subset of the videos. Results say so.")
    ] = False,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Leave out videos that fail. Results say so.")
    ] = False,
    flow: Annotated[
        str | None,
        typer.Option(
            metavar="PRESET",
            help=f"{', '.join(PRESETS)} or none. Default: the last one, or else {DEFAULT_PRESET}.",
        ),
    ] = None,
    encode: Annotated[
        str | None, typer.Option(metavar="mos,xy|none", help="Store these, for faster reading.")
    ] = None,
    device: Device = "auto",
    workers: Annotated[
        int | None,
        typer.Option(
            min=1, max=1024, metavar="N", help="Videos at a time. Default: one a core, or 16 a GPU."
        ),
    ] = None,
    scheduler: Scheduler = None,
    shard: ShardChoice = None,
    home: Home = None,
) -> None:
    """Get a dataset, check it, decode it and cache its optical flow."""
    from actbench.datasets.locate import DatasetSource
    from actbench.datasets.prepare import Options, prepare_named, prepare_shard
    from actbench.parallel.cluster import connected
    from actbench.parallel.shard import Shard
    from actbench.workspace import Workspace

    workspace = Workspace.locate(chosen_home(context, home))
    given = DatasetSource(
        sources=sources or (),
        labels=labels,
        download=download,
        mirrors=mirrors or (),
        mapping=mapping or (),
    )
    words = (encode or "").lower().replace(",", " ").split()
    encodings = [word for word in words if word != "none"] if words else None
    share = None if shard is None else Shard.parse(shard)
    reporter = TerminalReporter()
    with connected(scheduler, workspace, reporter) as cluster:
        options = Options(
            preset=flow,
            encodings=encodings,
            device=device,
            workers=workers,
            partial=partial,
            skip_bad=skip_bad,
            cluster=cluster,
            shard=share,
        )
        prepare_dataset = prepare_shard if share else prepare_named
        manifest = prepare_dataset(workspace, name.lower(), given, reporter, options)
    if not manifest:
        last = f"actbench prepare {name.lower()}"
        if skip_bad:
            last += " --skip-bad"
        say(f"Shard {share} is done. When all are, `{last}` confirms that the dataset is ready.")
        return
    frames = sum(video.frames or 0 for video in manifest.videos)
    tested = ", ".join(f"{len(split.test):,}" for split in manifest.splits)
    say(
        f"{manifest.title} is ready in {workspace.root}: {len(manifest.videos):,} videos,"
        f" {frames:,} frames, {manifest.preset.replace(NO_FLOW, 'no')} flow.\n"
        f"Classes: {len(manifest.classes):,}. Test videos in each split: {tested}."
    )
