"""`actbench diagnose`."""

from typing import Annotated

import typer

import actbench
from actbench._utils.terminal import TerminalReporter
from actbench.cli.compare import Format, OutputFormat, print_comparison
from actbench.cli.options import (
    DatasetName,
    Device,
    Home,
    ProtocolName,
    RunFlow,
    SplitChoice,
    chosen_home,
    chosen_splits,
)
from actbench.errors import InputError


def diagnose(
    context: typer.Context,
    methods: Annotated[
        list[str] | None,
        typer.Argument(metavar="METHOD", help="One that was run. With --hard, any number."),
    ] = None,
    dataset: DatasetName = None,
    protocol: ProtocolName = None,
    split: SplitChoice = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Default: the lowest run.")] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME,...", help="Only these alterations, such as still,reversed."),
    ] = None,
    hard: Annotated[
        bool, typer.Option("--hard", help="Rank runs on the clips that one frame gets wrong.")
    ] = False,
    backbone: Annotated[
        str | None, typer.Option(metavar="MODEL", help="That of the one-frame probe of --hard.")
    ] = None,
    flow: RunFlow = None,
    force: Annotated[bool, typer.Option("--force", help="Score again what was saved.")] = False,
    output: OutputFormat = Format.TABLE,
    device: Device = "auto",
    home: Home = None,
) -> None:
    """Ask whether a trained run uses motion, by scoring it on altered test clips."""
    splits = chosen_splits(split)
    if hard:
        if only or seed is not None or flow or force:
            raise InputError("--hard alters no clip. Leave out --only, --seed, --flow and --force.")
        comparison = actbench.compare_on_hard_clips(
            methods,
            dataset,
            protocol=protocol,
            splits=splits,
            backbone=backbone,
            device=device,
            home=chosen_home(context, home),
            progress=TerminalReporter(),
        )
        print_comparison(comparison, output)
        return
    if backbone:
        raise InputError("--backbone goes with --hard.")
    if not methods or len(methods) > 1:
        raise InputError("Name one method, or give --hard.")
    if isinstance(splits, str) or len(splits or ()) > 1:
        raise InputError("Name at most one split, or give --hard.")
    diagnosis = actbench.diagnose(
        methods[0],
        dataset,
        protocol=protocol,
        split=splits[0] if splits else None,
        seed=seed,
        only=",".join(only).split(",") if only else None,
        flow=flow,
        force=force,
        device=device,
        home=chosen_home(context, home),
        progress=TerminalReporter(),
    )
    print_comparison(diagnosis, output)
