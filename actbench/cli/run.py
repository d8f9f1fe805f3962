from functools import cache
from typing import TYPE_CHECKING, Annotated

import typer

from actbench import team
from actbench.cli.options import (
    DatasetName,
    Device,
    Home,
    SplitChoice,
    TaskName,
    Validation,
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


def _default_recipe(device: str, reporter: TerminalReporter) -> str:
    from actbench.machine import devices

    on_cuda = devices(device) != ["cpu"]
    recipe, reason = ("paper", "a") if on_cuda else ("small", "no")
    if team.rank() == 0:
        reporter.note(f"Using the recipe {recipe}, as {reason} CUDA GPU is in use. See --recipe.")
    return recipe


def run(
    context: typer.Context,
    methods: Annotated[
        list[str] | None,
        typer.Argument(metavar="METHOD...", help="See `actbench list`. a+b or a+2*b fuses them."),
    ] = None,
    dataset: DatasetName = None,
    task: TaskName = None,
    split: SplitChoice = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="paper, small or tiny. Default: paper on CUDA, else small."
        ),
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
    validation: Validation = False,
    home: Home = None,
) -> None:
    """Train and evaluate methods, and save their scores."""
    from actbench.dataset import open_dataset
    from actbench.evaluation.helping import help_train
    from actbench.evaluation.names import make_entries
    from actbench.evaluation.runner import run_all
    from actbench.evaluation.tasks import load_task
    from actbench.evaluation.terms import parse_settings
    from actbench.machine import check_device, network_device
    from actbench.methods.contract import Context

    splits, reporter = chosen_splits(split), TerminalReporter()
    values: dict[str, object] = dict(parse_settings(settings or []))
    if task:
        if methods or dataset:
            raise InputError("A task names its own methods and dataset. Leave them out.")
        chosen = load_task(task)
        methods, dataset, recipe = chosen.methods, chosen.dataset, recipe or chosen.recipe
        splits = chosen_splits(split, chosen.splits)
        values, validation = {**chosen.settings, **values}, validation or chosen.validation
    if not methods:
        raise InputError("Name a method, or a task with --task. `actbench list` shows both.")
    check_device(device)
    default = cache(lambda: _default_recipe(device, reporter))
    entries = make_entries(methods, recipe and recipe.lower(), values, default)
    opened = open_dataset(dataset, chosen_home(context, home), flow)
    with team.joined(network_device(device) if team.size() > 1 else "cpu"):
        if team.rank() > 0:
            help_train(device)
            return
        for result in run_all(opened, entries, splits, Context(seed, device, reporter), validation):
            say(run_summary(result))
