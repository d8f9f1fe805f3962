"""`actbench predict`."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import actbench
from actbench._utils.terminal import TerminalReporter, print_data, print_table
from actbench._utils.text_table import percent, spreadsheet_text
from actbench.cli.options import DatasetName, Device, Home, ProtocolName, RunFlow, chosen_home

if TYPE_CHECKING:
    from actbench.experiment.prediction import Prediction


class PredictionFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def _fields(prediction: "Prediction") -> dict[str, Any]:
    """Return a prediction's fields. Only a window has a start and an end."""
    return {name: value for name, value in asdict(prediction).items() if value is not None}


def _print_csv(predictions: Sequence["Prediction"]) -> None:
    """Print a line for each video or window, with a column for each class's score."""
    classes = sorted(predictions[0].scores)
    times = ["start", "end"] if predictions[0].start is not None else []
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["video", *times, "label", "score", *(f"prob_{name}" for name in classes)])
    for prediction in predictions:
        scores = (f"{prediction.scores[name]:.6g}" for name in (prediction.label, *classes))
        span = [prediction.start, prediction.end] if times else []
        writer.writerow(
            [spreadsheet_text(prediction.video), *span, spreadsheet_text(prediction.label), *scores]
        )
    print_data(text.getvalue())


def predict(
    context: typer.Context,
    method: Annotated[
        str, typer.Argument(metavar="METHOD", help="A method, row or FILE.py:CLASS that was run.")
    ],
    videos: Annotated[
        list[Path], typer.Argument(metavar="VIDEO...", help="Video files or folders.")
    ],
    dataset: DatasetName = None,
    protocol: ProtocolName = None,
    split: Annotated[int | None, typer.Option(metavar="K", help="Default: the lowest run.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Default: the lowest run.")] = None,
    flow: RunFlow = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Classes to show.")] = 5,
    window: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Slide a window along each video, for a timeline."),
    ] = None,
    stride: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="From one window to the next. Default: --window."),
    ] = None,
    output: Annotated[
        PredictionFormat | None,
        typer.Option("--format", case_sensitive=False, help="Default: table, or csv for windows."),
    ] = None,
    device: Device = "auto",
    home: Home = None,
) -> None:
    """Label new videos with a trained run."""
    predictions = actbench.predict(
        method,
        videos,
        dataset=dataset,
        protocol=protocol,
        split=split,
        seed=seed,
        flow=flow,
        window=window,
        stride=stride,
        device=device,
        home=chosen_home(context, home),
        progress=TerminalReporter(),
    )
    output = output or (PredictionFormat.CSV if window else PredictionFormat.TABLE)
    if output is PredictionFormat.JSON:
        print(json.dumps(list(map(_fields, predictions)), indent=2, allow_nan=False))
    elif output is PredictionFormat.CSV:
        _print_csv(predictions)
    else:
        for prediction in predictions:
            title = (
                f"{prediction.video}, {prediction.start} to {prediction.end} s"
                if window
                else prediction.video
            )
            lines = [[name, percent(score)] for name, score in prediction.scores.items()]
            print_table(title, ["Class", "Score"], lines[:top])
