"""`actbench show`."""

from pathlib import Path
from typing import Annotated

import typer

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
    from actbench.experiment.tasks import load_task
    from actbench.methods.base import METHODS
    from actbench.results.render.pictures import save_picture
    from actbench.results.render.shown_clips import find_clip
    from actbench.results.selection import Selection, find_run
    from actbench.workspace import Workspace

    workspace = Workspace.locate(chosen_home(context, home))
    clip = None
    if not (task or protocol or pairs or split):
        try:
            clip = find_clip(name, dataset, workspace.root, flow)
        except InputError:
            if name.partition("[")[0] not in METHODS.all():
                raise
    if clip:
        out = out or _new_file(clip.stem)
        save_picture(clip, out, frame, count, TerminalReporter())
    else:
        from actbench.results.render.model_picture import save_model_picture

        chosen_task = load_task(task) if task else None
        wanted = Selection(
            dataset=dataset or (chosen_task.dataset if chosen_task else None),
            names=[name],
            splits=[split] if split else None,
            task=chosen_task,
            protocol=protocol_option(protocol, False, pairs, task),
        )
        run = find_run(workspace, wanted)
        out = out or _new_file(run.record.config.method)
        save_model_picture(workspace, run, out)
    say(f"Wrote {out}")
