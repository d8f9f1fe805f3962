"""The mark of a model that has seen Kinetics, whose classes overlap the datasets'."""

from collections.abc import Sequence

import numpy as np

from actbench._utils.text_table import percent
from actbench.datasets.spec import load_papers
from actbench.metrics.base import RunFunction
from actbench.metrics.row import Row
from actbench.protocols.registry import protocol_of
from actbench.runs.record import Run

MARK = "seen Kinetics"


def _unseen_labels(run: Run) -> list[int]:
    unseen = load_papers(run.record.config.dataset).not_in_kinetics
    return [label for label, name in enumerate(run.record.classes) if name in unseen]


def _unseen_accuracy(run: Run) -> float:
    labels = np.array(_unseen_labels(run), np.int64)
    is_unseen = np.isin(run.labels, labels)
    if not is_unseen.any():
        return np.nan
    predictions = labels[run.scores[is_unseen][:, labels].argmax(axis=1)]
    return float(np.mean(predictions == run.labels[is_unseen]))


def score_outside_kinetics(row: Row) -> float | None:
    """Return a marked zero-shot row's top-1 among only the classes that Kinetics lacks."""
    record = row.record
    if not record.provenance.kinetics_zero_shot or protocol_of(record).limits_candidates:
        return None
    score = row.score(RunFunction("top1_outside_kinetics", "top-1", _unseen_accuracy))
    return None if np.isnan(score) else score


def kinetics_notes(rows: Sequence[Row]) -> list[str]:
    """Return what the mark means if a row has it, and any scores on the other classes."""
    if not any(row.record.seen_kinetics for row in rows):
        return []
    notes = [
        f"The mark '{MARK}' is for a model that was trained on Kinetics' labels, so some classes"
        " may not be new to it. That is an advantage over a model that was not."
    ]
    for row in rows:
        score = score_outside_kinetics(row)
        if score is not None:
            count = len(_unseen_labels(row.runs[0]))
            notes.append(
                f"Among the {count} classes that Kinetics lacks, the top-1 of {row.name} is"
                f" {percent(score)}."
            )
    return notes
