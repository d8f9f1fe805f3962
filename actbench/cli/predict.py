import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from actbench._utils.text_table import percent
from actbench.cli.options import DatasetName, Device, Home, chosen_home
from actbench.cli.terminal import TerminalReporter, print_table


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


def predict(
    context: typer.Context,
    method: Annotated[str, typer.Argument(metavar="METHOD", help="A method or row that was run.")],
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Video files.")],
    dataset: DatasetName = None,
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
    from actbench._utils.devices import check_device
    from actbench.experiment.prediction import predict as score
    from actbench.methods.base import Context
    from actbench.results.selection import Selection, find_run
    from actbench.workspace import Workspace

    check_device(device)
    workspace, reporter = Workspace.locate(chosen_home(context, home)), TerminalReporter()
    run = find_run(
        workspace, Selection(dataset, [method], None if split is None else [split]), seed
    )
    record = run.record
    reporter.note(
        f"Using {record.name} on {record.dataset_title}, {record.split_title}, seed {record.seed}."
    )
    scores = score(workspace, run, videos, Context(record.seed, device, reporter))
    ranked = [
        sorted(zip(record.classes, row, strict=True), key=lambda pair: -pair[1])
        for row in scores.tolist()
    ]
    if output is Format.JSON:
        found = [
            {"video": str(path), "label": pairs[0][0], "scores": dict(pairs)}
            for path, pairs in zip(videos, ranked, strict=True)
        ]
        print(json.dumps(found, indent=2, allow_nan=False))
        return
    for path, pairs in zip(videos, ranked, strict=True):
        print_table(str(path), ["Class", "Score"], ([name, percent(p)] for name, p in pairs[:top]))
