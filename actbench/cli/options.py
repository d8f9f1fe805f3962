"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Home = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="The workspace. Default: ACTBENCH_HOME, else your user data folder."
    ),
]
DatasetName = Annotated[
    str | None, typer.Option("--dataset", metavar="NAME", help="Default: the only one.")
]
SplitChoice = Annotated[
    str | None, typer.Option("--split", metavar="K|all", help="A split from 1. Default: all.")
]
Device = Annotated[
    str, typer.Option(metavar="NAME", help="cpu, cuda, cuda:N, mps, or auto for any GPU.")
]
Validation = Annotated[
    bool, typer.Option("--validation", help="Use videos cut from training, not the test videos.")
]
TaskName = Annotated[
    str | None,
    typer.Option("--task", metavar="NAME|FILE", help="Take the dataset and methods from a task."),
]


def chosen_home(context: typer.Context, home: Path | None) -> Path | None:
    """--home may stand before the command or after it."""
    before: Path | None = context.obj
    return home or before


def chosen_splits(choice: str | None, otherwise: list[int] | None = None) -> list[int] | None:
    """None means all."""
    if choice is None:
        return otherwise
    if choice.lower() == "all":
        return None
    if not choice.isdecimal():
        raise typer.BadParameter(f"{choice!r} is neither a number nor 'all'.", param_hint="--split")
    return [int(choice)]
