"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from actbench.errors import InputError

if TYPE_CHECKING:
    from actbench.results.selection import Selection


class Test(StrEnum):
    PAIRED = "paired"
    NEMENYI = "nemenyi"
    WILCOXON = "wilcoxon"


def _level(alpha: float) -> float:
    if not 1e-6 <= alpha <= 0.5:
        raise typer.BadParameter(f"It must be from 0.000001 to 0.5, not {alpha}.")
    return alpha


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
PairChoice = Annotated[
    str | None,
    typer.Option("--pairs", metavar="A,B,...|all", help="Cross-validate on each pair of classes."),
]
PreparedFlow = Annotated[
    str | None,
    typer.Option(
        "--flow", metavar="NAME", help="A preset or an import. Default: the prepared one."
    ),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Spread the work over this Dask scheduler's workers."),
]
ShardChoice = Annotated[
    str | None, typer.Option("--shard", metavar="I/N", help="Do only share I of N, from 1.")
]
NameMapping = Annotated[
    list[str] | None,
    typer.Option(
        "--map", metavar="NAME=ROLE", help="Say what a column, row or folder is; repeat for more."
    ),
]
Methods = Annotated[
    list[str] | None,
    typer.Argument(metavar="[METHOD]...", help="Methods or row names. Default: all."),
]
TestChoice = Annotated[Test, typer.Option(case_sensitive=False, help="The significance test.")]
Alpha = Annotated[float, typer.Option(metavar="P", callback=_level, help="The test's level.")]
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


def chosen_selection(
    dataset: str | None,
    names: list[str] | None,
    split: str | None,
    task: str | None,
    validation: bool,
    pairs: str | None,
) -> "Selection":
    from actbench.experiment.protocols import Pairs
    from actbench.experiment.tasks import load_task
    from actbench.results.selection import Selection

    protocol = None if pairs is None else Pairs.parse(pairs)
    if not task:
        return Selection(dataset, names or (), chosen_splits(split), None, validation, protocol)
    if dataset:
        raise InputError("A task names its own dataset. Give --task or --dataset, not both.")
    chosen = load_task(task)
    splits, validation = chosen_splits(split, chosen.splits), validation or chosen.validation
    return Selection(
        chosen.dataset, names or (), splits, chosen, validation, chosen.protocol(protocol)
    )
