"""`actbench evaluate`."""

from typing import Annotated

import typer

import actbench
from actbench._utils.terminal import ProgressOnlyReporter
from actbench.cli.compare import Format, OutputFormat, print_comparison
from actbench.cli.options import (
    DatasetName,
    Device,
    Force,
    Home,
    Scheduler,
    Settings,
    SplitChoice,
    chosen_home,
    chosen_splits,
    listed_numbers,
)


def evaluate(
    context: typer.Context,
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="A Hugging Face name or folder, a timm or torchvision name, or FILE.py:MODULE.",
        ),
    ],
    dataset: DatasetName = None,
    split: SplitChoice = None,
    shots: Annotated[
        list[str] | None,
        typer.Option(metavar="K,...|none", help="Each k of few-shot. Default: 2,4,8,16."),
    ] = None,
    settings: Settings = None,
    output: OutputFormat = Format.TABLE,
    force: Force = False,
    device: Device = "auto",
    scheduler: Scheduler = None,
    home: Home = None,
) -> None:
    """Judge a pretrained model by probe, kNN, retrieval, zero-shot and few-shot."""
    from actbench._utils.terms import parse_settings
    from actbench.api.running import DEFAULT_SHOTS
    from actbench.experiment.variants import as_sweeps

    is_none = [text.lower() for text in shots or []] == ["none"]
    evaluation = actbench.evaluate(
        model,
        dataset=dataset,
        splits=chosen_splits(split),
        shots=[] if is_none else listed_numbers(shots, "--shots") or DEFAULT_SHOTS,
        settings=as_sweeps(parse_settings(settings or [])),
        force=force,
        device=device,
        scheduler=scheduler,
        home=chosen_home(context, home),
        progress=ProgressOnlyReporter(),
    )
    print_comparison(evaluation, output)
