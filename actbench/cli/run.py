from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from actbench._utils.progress import counted
from actbench._utils.text_table import percent
from actbench.cli.options import (
    DatasetName,
    Device,
    Home,
    PairChoice,
    PreparedFlow,
    Scheduler,
    Seed,
    ShardChoice,
    SplitChoice,
    TaskName,
    Validation,
    chosen_home,
    chosen_splits,
)
from actbench.cli.terminal import TerminalReporter, say
from actbench.errors import InputError
from actbench.parallel import distributed

if TYPE_CHECKING:
    from actbench.experiment.runs import Run
    from actbench.parallel.cluster import Cluster


def run_summary(result: "Run") -> str:
    from actbench.experiment.metrics import mean_class_accuracy, top1

    record = result.record
    return (
        f"{record.name} on {record.dataset_title},"
        f" {record.split_title}, seed {record.seed}: top-1 {percent(top1(result))},"
        f" mean class {percent(mean_class_accuracy(result))}"
    )


def _pairs_summary(runs: "Sequence[Run]") -> str:
    from actbench.experiment.metrics import top1

    record = runs[0].record
    return (
        f"{record.name} on {record.dataset_title}, seed {record.seed}:"
        f" top-1 {percent(fmean(map(top1, runs)))} over {counted(len(runs), 'pair')}"
    )


def _print(runs: "Iterator[Run]") -> None:
    for on_pairs, some_runs in groupby(
        runs, lambda each: each.record.setup.pairs and each.record.name
    ):
        for line in [_pairs_summary(list(some_runs))] if on_pairs else map(run_summary, some_runs):
            say(line)


def _default_recipe(device: str, cluster: "Cluster | None", reporter: TerminalReporter) -> str:
    from actbench._utils.devices import devices

    (chosen,) = cluster.each([partial(devices, device)]) if cluster else [devices(device)]
    on_cuda = chosen != ["cpu"]
    recipe, reason = ("paper", "a") if on_cuda else ("small", "no")
    if distributed.rank() == 0:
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
    flow: PreparedFlow = None,
    device: Device = "auto",
    seed: Seed = 0,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a parameter; repeat for more."),
    ] = None,
    validation: Validation = False,
    pairs: PairChoice = None,
    scheduler: Scheduler = None,
    shard: ShardChoice = None,
    home: Home = None,
) -> None:
    """Train and evaluate methods, and save their scores."""
    from actbench._utils.devices import check_device, network_device
    from actbench.datasets.dataset import open_dataset
    from actbench.experiment.ddp_worker import help_train
    from actbench.experiment.jobs import run_all
    from actbench.experiment.names import make_entries
    from actbench.experiment.protocols import Pairs
    from actbench.experiment.tasks import load_task
    from actbench.experiment.terms import parse_settings
    from actbench.methods.base import Context
    from actbench.parallel.cluster import connected
    from actbench.parallel.shard import Shard
    from actbench.workspace import Workspace

    splits, reporter = chosen_splits(split), TerminalReporter()
    values: dict[str, object] = dict(parse_settings(settings or []))
    protocol = None if pairs is None else Pairs.parse(pairs)
    if task:
        if methods or dataset:
            raise InputError("A task names its own methods and dataset. Leave them out.")
        chosen = load_task(task)
        methods, dataset, recipe = chosen.methods, chosen.dataset, recipe or chosen.recipe
        splits = chosen_splits(split, chosen.splits)
        protocol = chosen.protocol(protocol)
        values, validation = {**chosen.settings, **values}, validation or chosen.validation
    if not methods:
        raise InputError("Name a method, or a task with --task. `actbench list` shows both.")
    check_device(device)
    if scheduler and distributed.world_size() > 1:
        raise InputError("Use torchrun or --scheduler, not both.")
    share = None if shard is None else Shard.parse(shard)
    workspace = Workspace.locate(chosen_home(context, home))
    with connected(scheduler, workspace, reporter) as cluster:
        default = cache(lambda: _default_recipe(device, cluster, reporter))
        entries = make_entries(methods, recipe and recipe.lower(), values, default)
        opened, how = open_dataset(dataset, workspace.root, flow), Context(seed, device, reporter)
        with distributed.process_group(
            network_device(device) if distributed.world_size() > 1 else "cpu"
        ):
            if distributed.rank() > 0:
                help_train(device)
            else:
                _print(run_all(opened, entries, splits, how, validation, protocol, cluster, share))
