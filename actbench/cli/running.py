"""The commands `run`, `evaluate`, `demo` and `predict`."""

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
from actbench._utils.terminal import (
    TerminalReporter,
    out,
    print_data,
    print_table,
    say,
)
from actbench._utils.text_table import percent, spreadsheet_text
from actbench.cli.options import (
    DatasetName,
    DatasetNames,
    Device,
    Force,
    Home,
    PairChoice,
    PreparedFlow,
    ProtocolName,
    RunFlow,
    Scheduler,
    Settings,
    ShardChoice,
    SplitChoice,
    Stride,
    TaskName,
    Validation,
    Window,
    chosen_splits,
    listed_numbers,
    protocol_option,
)
from actbench.cli.printing import Format, OutputFormat, print_result

if TYPE_CHECKING:
    from actbench.experiment.prediction import Prediction


def run(
    methods: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="METHOD...", help="See `actbench list`, or give FILE.py:CLASS. a+2*b fuses two."
        ),
    ] = None,
    datasets: DatasetNames = None,
    task: TaskName = None,
    split: SplitChoice = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="paper, small or tiny. Default: the task's, or else small."
        ),
    ] = None,
    flow: PreparedFlow = None,
    device: Device = "auto",
    seeds: Annotated[
        list[str] | None,
        typer.Option("--seed", metavar="N,...", help="One or several. Default: 0, or the task's."),
    ] = None,
    settings: Settings = None,
    protocol: ProtocolName = None,
    validation: Validation = False,
    pairs: PairChoice = None,
    force: Force = False,
    scheduler: Scheduler = None,
    shard: ShardChoice = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the jobs, with their time and disk.")
    ] = False,
    home: Home = None,
) -> None:
    """Train and evaluate methods, and save their scores."""
    from actbench._utils.registry import parse_settings
    from actbench.results.render.formats import Printable

    result = actbench.run(
        methods,
        dataset=datasets,
        protocol=protocol_option(protocol, validation, pairs, task),
        splits=chosen_splits(split),
        seeds=listed_numbers(seeds, "--seed"),
        task=task,
        recipe=recipe,
        settings=parse_settings(settings or []),
        flow=flow,
        force=force,
        device=device,
        scheduler=scheduler,
        shard=shard,
        dry_run=dry_run,
        home=home,
        progress=TerminalReporter(),
    )
    if isinstance(result, Printable):
        print_result(result, Format.TABLE)


def evaluate(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help="A Hugging Face name or folder, a timm or torchvision name, or FILE.py:MODULE.",
        ),
    ],
    datasets: DatasetNames = None,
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
    """Judge pretrained models by probe, kNN, retrieval, zero-shot and few-shot."""
    from actbench._utils.registry import parse_settings
    from actbench.api.running import DEFAULT_SHOTS

    is_none = [text.lower() for text in shots or []] == ["none"]
    evaluation = actbench.evaluate(
        models,
        dataset=datasets,
        splits=chosen_splits(split),
        shots=[] if is_none else listed_numbers(shots, "--shots") or DEFAULT_SHOTS,
        settings=parse_settings(settings or []),
        force=force,
        device=device,
        scheduler=scheduler,
        home=home,
    )
    print_result(evaluation, output)


def demo(
    home: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The demo's workspace. Default: ACTBENCH_HOME, else your cache folder.",
        ),
    ] = None,
) -> None:
    """Prepare, run and compare on generated videos, offline."""
    from actbench.results.render.formats import print_tables

    results, report = actbench.demo(home=home, progress=TerminalReporter())
    comparison = results.compare()
    print_tables(comparison.tables[:1], [comparison.summary], out)
    say(f"\nOpen the report: {report}")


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
    window: Window = None,
    stride: Stride = None,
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
        home=home,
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
