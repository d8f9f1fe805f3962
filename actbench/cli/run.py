from typing import TYPE_CHECKING, Annotated

import typer

from actbench.cli.options import (
    DatasetName,
    Device,
    Home,
    SplitChoice,
    TaskName,
    chosen_home,
    chosen_splits,
)
from actbench.cli.terminal import TerminalReporter, percent, say
from actbench.errors import InputError

if TYPE_CHECKING:
    from actbench.evaluation.runs import Run


def run_summary(result: "Run") -> str:
    from actbench.evaluation.metrics import mean_class_accuracy, top1

    record = result.record
    return (
        f"{record.name} on {record.dataset_title},"
        f" split {record.split}, seed {record.seed}: top-1 {percent(top1(result))},"
        f" mean class {percent(mean_class_accuracy(result))}"
    )


def _parse_settings(pairs: list[str]) -> dict[str, str]:
    settings = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {pair!r}.")
        settings[key.strip()] = value.strip()
    return settings


def run(
    context: typer.Context,
    methods: Annotated[
        list[str] | None, typer.Argument(metavar="METHOD...", help="See `actbench list`.")
    ] = None,
    dataset: DatasetName = None,
    task: TaskName = None,
    split: SplitChoice = None,
    recipe: Annotated[
        str | None, typer.Option(metavar="NAME", help="For streams: small (the default) or tiny.")
    ] = None,
    flow: Annotated[
        str | None, typer.Option(metavar="PRESET", help="Default: the flow that was prepared.")
    ] = None,
    device: Device = "auto",
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N")] = 0,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a parameter; repeat for more."),
    ] = None,
    home: Home = None,
) -> None:
    """Train and evaluate methods, and save their scores."""
    from actbench.dataset import open_dataset
    from actbench.evaluation.runner import run_all
    from actbench.evaluation.tasks import load_task
    from actbench.evaluation.variants import make_variants
    from actbench.machine import check_device
    from actbench.methods.contract import Context

    splits = chosen_splits(split)
    if task:
        if methods or dataset:
            raise InputError("A task names its own methods and dataset. Leave them out.")
        chosen = load_task(task)
        methods, dataset, recipe = chosen.methods, chosen.dataset, recipe or chosen.recipe
        splits = chosen_splits(split, chosen.splits)
    if not methods:
        raise InputError("Name a method, or a task with --task. `actbench list` shows both.")
    check_device(device)
    variants = make_variants(methods, recipe, _parse_settings(settings or []))
    opened = open_dataset(dataset, chosen_home(context, home), flow)
    for result in run_all(opened, variants, splits, Context(seed, device, TerminalReporter())):
        say(run_summary(result))
