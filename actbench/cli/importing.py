"""The `import` commands."""

from pathlib import Path
from typing import Annotated

import typer

import actbench
from actbench._utils.terminal import TerminalReporter, say
from actbench.cli.options import DatasetName, Home, NameMapping, Seed, chosen_home

app = typer.Typer(no_args_is_help=True, help="Take in another tool's scores or flow.")


@app.command()
def scores(
    context: typer.Context,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A table of videos and predictions, an .npy or .npz file, or VideoMAE's 0.txt.",
        ),
    ],
    videos: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A list of the videos of an array's rows, in order."),
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Default: the file's stem.")
    ] = None,
    dataset: DatasetName = None,
    split: Annotated[
        int | None, typer.Option(metavar="K", help="Default: the one that tests on its videos.")
    ] = None,
    mapping: NameMapping = None,
    seed: Seed = 0,
    pretraining: Annotated[
        str, typer.Option(metavar="TEXT", help="What the model started from.")
    ] = "unknown",
    seconds: Annotated[
        float, typer.Option(min=0, max=1e9, metavar="S", help="Its time to train and test a split.")
    ] = 0,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace scores imported under this name and seed.")
    ] = False,
    home: Home = None,
) -> None:
    """Put an outside model's predictions on the leaderboard."""
    from actbench.results.summary import run_summary

    runs = actbench.import_scores(
        file,
        name,
        dataset,
        videos=videos,
        split=split,
        mapping=mapping or (),
        seed=seed,
        pretraining=pretraining,
        seconds=seconds,
        replace=replace,
        home=chosen_home(context, home),
        progress=TerminalReporter(),
    )
    for run in runs:
        say(run_summary(run))


@app.command()
def flow(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="With a folder for each video.")],
    bound: Annotated[
        float,
        typer.Option(metavar="PX", help="The flow stored as 255: often 20, or denseflow's own 32."),
    ],
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="What --flow will call it.")
    ] = "imported",
    dataset: DatasetName = None,
    pad: Annotated[
        bool, typer.Option("--pad", help="Repeat the last flow of a folder that is 1 or 2 short.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace other flow of this name.")
    ] = False,
    home: Home = None,
) -> None:
    """Take in denseflow's JPEG files as flow for a prepared dataset."""
    opened = actbench.import_flow(
        folder,
        bound,
        name,
        dataset,
        pad=pad,
        replace=replace,
        home=chosen_home(context, home),
        progress=TerminalReporter(),
    )
    say(
        f"Imported flow for {len(opened.videos):,} videos of {opened.manifest.title}, with a bound"
        f" of {bound:g} px. Use it with --flow {opened.preset}."
    )
