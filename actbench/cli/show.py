from pathlib import Path
from typing import Annotated

import typer

from actbench.cli.options import (
    DatasetName,
    Home,
    PairChoice,
    PreparedFlow,
    TaskName,
    chosen_home,
    chosen_selection,
)
from actbench.cli.terminal import TerminalReporter, say
from actbench.errors import InputError


def _new_file(stem: str) -> Path:
    if (out := Path(f"{stem}.png")).exists():
        raise InputError(f"{out} exists. Name it with --out to replace it, or name another file.")
    return out


def show(
    context: typer.Context,
    name: Annotated[
        str,
        typer.Argument(
            metavar="VIDEO|METHOD", help="An id (class/stem), a stem or a path. Or a run of csp."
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
    pairs: PairChoice = None,
    split: Annotated[
        str | None, typer.Option(metavar="K", help="A run's split or pair. Default: the lowest.")
    ] = None,
    home: Home = None,
) -> None:
    """Draw a clip with its flow, or the pixels and patterns that csp has learnt."""
    from actbench.datasets.dataset import open_dataset
    from actbench.methods.registry import all_methods
    from actbench.report.pictures import save_picture
    from actbench.results.selection import find_run
    from actbench.workspace import Workspace

    workspace, video = Workspace.locate(chosen_home(context, home)), None
    if not (task or pairs or split):
        try:
            video = open_dataset(dataset, workspace.root, flow).find(name)
        except InputError:
            if name.partition("[")[0] not in all_methods():
                raise
    if video:
        save_picture(
            video, out := out or _new_file(video.path.stem), frame, count, TerminalReporter()
        )
    else:
        from actbench.report.model_picture import save_model_picture

        run = find_run(
            workspace, chosen_selection(dataset, [name], split, task, False, pairs), None
        )
        save_model_picture(workspace, run, out := out or _new_file(run.record.setup.method))
    say(f"Wrote {out}")
