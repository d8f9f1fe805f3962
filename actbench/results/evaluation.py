"""`evaluate`: the protocols that judge a frozen model, and the table of its scores under them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from typing import TYPE_CHECKING, Any

from actbench._utils.progress import Reporter, ranges_text
from actbench._utils.text_table import Table, interval_points, percent
from actbench.datasets.dataset import Dataset
from actbench.datasets.leaks import group_notes
from actbench.errors import ActbenchError, InputError, lookup
from actbench.experiment.plan import Experiment
from actbench.experiment.variants import Trainable, make_entries, setting_names
from actbench.methods.base import METHODS
from actbench.metrics.base import MEAN_CLASS_ACCURACY
from actbench.metrics.row import Row, with_marks
from actbench.protocols.base import Protocol, own_metrics
from actbench.protocols.registry import get_protocol, protocol_of, split_title
from actbench.results.leaderboard import Leaderboard, rows_leaderboard
from actbench.results.render.formats import Printable
from actbench.results.rows import SEEN_KINETICS, Picks, make_rows, score_outside_kinetics
from actbench.runs.record import Run
from actbench.runs.store import related_runs

if TYPE_CHECKING:
    import pandas as pd

_METHODS = ("probe", "knn", "zero-shot")


@dataclass(frozen=True, eq=False)
class Cell:
    """One line of the table, and the experiment that fills it."""

    title: str
    experiment: Experiment


def plan_cells(
    dataset: Dataset,
    settings: Mapping[str, Any],
    shots: Sequence[int],
    splits: Sequence[int] | None,
    reporter: Reporter,
) -> tuple[list[Cell], list[str]]:
    """Return the cells that can run, and a note for each that cannot. No video is decoded.

    Args:
        dataset: A prepared one.
        settings: The backbone, and any parameters of the three methods.
        shots: Each k of few-shot.
        splits: Some of the dataset's, or None for all.
        reporter: For the notes, which the user should see before the long pass.
    """
    known = {name: None for method in _METHODS for name in setting_names(METHODS.get(method))}
    for key in settings:
        lookup(known, key, "setting")
    for number in splits or ():
        lookup(dict.fromkeys(map(str, dataset.splits)), str(number), "split")
    probe = _trainable("probe", settings)
    knn = _trainable("knn", settings)
    notes = []
    wanted = [("Linear probe", probe, "official"), ("kNN", knn, "official")]
    wanted.append(("Retrieval, R@1", knn, "retrieval"))
    for_zero_shot = settings.keys() - {*setting_names(probe.method), *setting_names(knn.method)}
    if probe.candidates[0].parameters.spec.has_text:
        zero_shot = _trainable("zero-shot", settings)
        try:
            for candidate in zero_shot.candidates:
                candidate.method.check(candidate.parameters, dataset.classes)
            wanted.append(("Zero-shot", zero_shot, "official"))
        except InputError as error:
            if for_zero_shot:  # the user has asked for it
                raise
            notes.append(f"Zero-shot is left out. {error}")
    elif for_zero_shot:
        raise InputError(
            f"{min(for_zero_shot)} is for zero-shot, and this model has no text tower."
        )
    else:
        notes.append("There is no zero-shot, as this model has no text tower.")
    wanted += [(f"{k}-shot probe", probe, f"few-shot[k={k}]") for k in shots]
    cells = []
    failures = []
    for title, variant, protocol_name in wanted:
        protocol = get_protocol(protocol_name)
        try:
            cells.append(Cell(title, _checked_experiment(dataset, variant, protocol, splits)))
        except ActbenchError as error:
            failures.append(error)
            notes.append(f"{title} is left out. {error}")
    if not cells:
        raise failures[0]
    for note in notes:
        reporter.note(note)
    return cells, notes


def _trainable(method: str, settings: Mapping[str, Any]) -> Trainable:
    known = setting_names(METHODS.get(method))
    own = {key: value for key, value in settings.items() if key in known}
    (entry,) = make_entries([method], None, own)
    assert isinstance(entry, Trainable)
    return entry


def _checked_experiment(
    dataset: Dataset, variant: Trainable, protocol: Protocol, splits: Sequence[int] | None
) -> Experiment:
    """Return a checked experiment on those of the dataset's splits."""
    numbers = [
        number
        for number in protocol.split_numbers(dataset)
        if not splits or protocol.dataset_split(dataset, number) in splits
    ]
    if not numbers:
        raise InputError("The papers' lists are for split 1.")
    experiment = Experiment(dataset, protocol, [variant], numbers)
    class_counts = (
        len({dataset.videos[video_id].label for video_id in split.videos.folds[0].train})
        for split in experiment.splits
    )
    if variant.needs_training and min(class_counts) < 2:
        raise InputError("Its training videos are all of one class.")
    experiment.check_choices()
    return experiment


def _own_scores(row: Row) -> dict[str, float]:
    """Return a row's score by each of its protocol's own metrics."""
    metrics = own_metrics(protocol_of(row.record))
    return {name: row.score(metric) for name, metric in metrics.items()}


@dataclass(frozen=True, repr=False)
class Evaluation(Printable):
    """One model's scores, a line for each protocol. It prints as `actbench evaluate` does."""

    title: str
    leaderboards: dict[str, Leaderboard]  # by a line's title. Each has one row
    splits: dict[str, list[int]]  # the dataset's splits behind each line
    dataset_notes: Sequence[str]
    model: str  # the backbone, with its weights and whatever else was set

    @classmethod
    def of(
        cls, runs: Mapping[Cell, Sequence[Run]], dataset: Dataset, notes: Sequence[str]
    ) -> "Evaluation":
        """Return the evaluation that each cell's runs give."""
        leaderboards = {}
        splits = {}
        notes = [*notes, *group_notes(dataset.manifest)]
        for cell, own in runs.items():
            protocol = cell.experiment.protocol
            saved = list(related_runs(dataset.cache.workspace, [own[0].record.config], ()).values())
            # Other models are no rivals here, so only tuning marks a row.
            rows = Picks(saved).marked(make_rows(own), beside=[run.record.config for run in saved])
            leaderboards[cell.title] = rows_leaderboard(rows)
            numbers = {protocol.dataset_split(dataset, run.record.split) for run in own}
            splits[cell.title] = sorted(filter(None, numbers))
            notes += protocol.notes(dataset)
        model = _model_name([cell.experiment.variants[0] for cell in runs], dataset.preset)
        return cls(f"{model} on {dataset.manifest.title}", leaderboards, splits, notes, model)

    def to_dict(self) -> dict[str, Any]:
        """Return the title, the cells and the notes as plain values. Accuracies are fractions."""
        cells = []
        for title, leaderboard in self.leaderboards.items():
            (entry,) = leaderboard.entries
            (row,) = leaderboard.rows
            protocol = protocol_of(row.record)
            cells.append(
                {
                    "title": title,
                    "method": row.name,
                    "protocol": protocol.full_name,
                    "splits": list(self.splits[title]),
                    "runs": len(row.runs),
                    "top1": entry.score,
                    "interval_low": entry.interval[0],
                    "interval_high": entry.interval[1],
                    "mean_class_accuracy": row.score(MEAN_CLASS_ACCURACY),
                    "kinetics_zero_shot": row.record.provenance.kinetics_zero_shot,
                    "top1_outside_kinetics": score_outside_kinetics(row),
                    "picked_on_test": row.picked,
                    "seen_kinetics": row.record.seen_kinetics,
                    "model": self.model,
                    **_own_scores(row),
                }
            )
        return {"title": self.title, "cells": cells, "notes": self.notes}

    def to_dataframe(self) -> "pd.DataFrame":
        """Return the cells of `to_dict`, a line each."""
        import pandas as pd

        return pd.DataFrame(self.to_dict()["cells"])

    @property
    def notes(self) -> list[str]:
        """The protocols' other metrics, and what a reader should know."""
        notes = []
        for title, leaderboard in self.leaderboards.items():
            (row,) = leaderboard.rows
            if row.record.chosen:
                choices = (f"{run.record.chosen} in {split_title(run.record)}" for run in row.runs)
                notes.append(f"{title} chose on labelled training videos: {'; '.join(choices)}.")
            scores = _own_scores(row).items()
            figures = [f"{name} {percent(score)}" for name, score in scores if not isnan(score)]
            if figures:
                notes.append(f"Under {protocol_of(row.record).full_name}: {', '.join(figures)}.")
            notes += leaderboard.notes
        return list(dict.fromkeys([*notes, *self.dataset_notes]))

    @property
    def tables(self) -> list[Table]:
        """Its one table."""
        lines = []
        for title, leaderboard in self.leaderboards.items():
            (entry,) = leaderboard.entries
            (row,) = leaderboard.rows
            is_marked = row.record.seen_kinetics
            lines.append(
                [
                    with_marks(f"{title} ({SEEN_KINETICS})" if is_marked else title, [row]),
                    protocol_of(row.record).full_name,
                    ranges_text(self.splits[title]),
                    str(len(row.runs)),
                    percent(entry.score),
                    interval_points(*entry.interval),
                ]
            )
        headers = ["Measure", "Protocol", "Splits", "Runs", "Top-1", "95% interval"]
        return [Table(self.title, headers, lines, text_columns=3)]

    def to_csv(self) -> str:
        """Return the cells of `to_dict` as CSV."""
        from actbench.results.render.as_data import csv_text

        return csv_text(self.to_dict()["cells"])


def _model_name(variants: Sequence[Trainable], flow: str) -> str:
    """Return the variants' backbone, with every setting that is not the default."""
    details = {detail for variant in variants for detail in variant.details(flow)}
    settings = sorted(detail for detail in details if not detail.startswith("backbone="))
    backbone = str(variants[0].candidates[0].parameters.backbone)
    return f"{backbone} ({', '.join(settings)})" if settings else backbone
