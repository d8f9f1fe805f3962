"""What `evaluate` returns: one model's scores under every protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from typing import TYPE_CHECKING, Any

from actbench._utils.progress import ranges_text
from actbench._utils.text_table import Table, interval_points, percent
from actbench.datasets.leaks import group_notes
from actbench.protocols.registry import protocol_of, split_title
from actbench.results import kinetics
from actbench.results.leaderboard import Leaderboard, rows_leaderboard
from actbench.results.picking import Picks
from actbench.results.printable import Printable
from actbench.results.rows import make_rows, with_marks
from actbench.runs.record import Run
from actbench.runs.store import related_runs

if TYPE_CHECKING:
    import pandas as pd

    from actbench.datasets.dataset import Dataset
    from actbench.experiment.suite import Cell
    from actbench.experiment.variants import Trainable


def _model_name(variants: Sequence["Trainable"], flow: str) -> str:
    """Return the variants' backbone, with every setting that is not the default."""
    details = {detail for variant in variants for detail in variant.details(flow)}
    settings = sorted(detail for detail in details if not detail.startswith("backbone="))
    backbone = str(variants[0].candidates[0].parameters.backbone)
    return f"{backbone} ({', '.join(settings)})" if settings else backbone


@dataclass(frozen=True, repr=False)
class Evaluation(Printable):
    """A table with a line for each protocol. It prints as `actbench evaluate` does."""

    title: str
    leaderboards: dict[str, Leaderboard]  # by a line's title. Each has one row
    splits: dict[str, list[int]]  # the dataset's splits behind each line
    dataset_notes: Sequence[str]
    model: str  # the backbone, with its weights and whatever else was set

    @classmethod
    def of(
        cls, runs: Mapping["Cell", Sequence[Run]], dataset: "Dataset", notes: Sequence[str]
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
        """Return what `evaluate --format json` prints. Accuracies are fractions."""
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
                    "mean_class_accuracy": row.score("mean_class_accuracy"),
                    "kinetics_zero_shot": row.record.provenance.kinetics_zero_shot,
                    "top1_outside_kinetics": kinetics.score_outside_kinetics(row),
                    "picked_on_test": row.picked,
                    "seen_kinetics": row.record.seen_kinetics,
                    "model": self.model,
                    **{name: row.mean_of(metric) for name, metric in protocol.metrics().items()},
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
                choices = (f"{r.record.chosen} in {split_title(r.record)}" for r in row.runs)
                notes.append(f"{title} chose on labelled training videos: {'; '.join(choices)}.")
            means = {
                n: row.mean_of(metric) for n, metric in protocol_of(row.record).metrics().items()
            }
            if figures := [f"{n} {percent(mean)}" for n, mean in means.items() if not isnan(mean)]:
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
                    with_marks(f"{title} ({kinetics.MARK})" if is_marked else title, [row]),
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
        """Return what `evaluate --format csv` prints."""
        from actbench.results.render.as_data import csv_text

        return csv_text(self.to_dict()["cells"])
