"""`actbench predict`."""

import json
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from actbench._utils.terminal import TerminalReporter, print_table
from actbench._utils.text_table import percent
from actbench.cli.options import DatasetName, Device, Home, ProtocolName, chosen_home


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


def predict(
    context: typer.Context,
    method: Annotated[
        str, typer.Argument(metavar="METHOD", help="A method, row or FILE.py:CLASS that was run.")
    ],
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Video files.")],
    dataset: DatasetName = None,
    protocol: ProtocolName = None,
    split: Annotated[int | None, typer.Option(metavar="K", help="Default: the lowest run.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Default: the lowest run.")] = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Classes to show.")] = 5,
    output: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="How to print it.")
    ] = Format.TABLE,
    device: Device = "auto",
    home: Home = None,
) -> None:
    """Label new videos with a trained run."""
    from actbench import api

    predictions = api.predict(
        method,
        videos,
        dataset=dataset,
        protocol=protocol,
        split=split,
        seed=seed,
        device=device,
        home=chosen_home(context, home),
        progress=TerminalReporter(),
    )
    if output is Format.JSON:
        print(json.dumps([asdict(each) for each in predictions], indent=2, allow_nan=False))
        return
    for each in predictions:
        lines = [[name, percent(score)] for name, score in each.scores.items()]
        print_table(each.video, ["Class", "Score"], lines[:top])
