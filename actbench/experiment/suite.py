"""The cells of `evaluate`: every protocol that judges a frozen model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from actbench._utils.progress import Reporter
from actbench.datasets.dataset import Dataset
from actbench.errors import ActbenchError, InputError, lookup
from actbench.experiment.names import make_entries
from actbench.experiment.plan import Experiment
from actbench.experiment.variants import Trainable, setting_names
from actbench.methods.base import METHODS
from actbench.protocols.base import Protocol
from actbench.protocols.registry import get_protocol

_METHODS = ("probe", "knn", "zero-shot")


@dataclass(frozen=True, eq=False)
class Cell:
    """One line of the table, and the experiment that fills it."""

    title: str
    experiment: Experiment


def _variant(method: str, settings: Mapping[str, Any]) -> Trainable:
    known = setting_names(METHODS.get(method))
    (entry,) = make_entries([method], None, {k: v for k, v in settings.items() if k in known})
    assert isinstance(entry, Trainable)
    return entry


def _experiment(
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
    trained = (
        {dataset.videos[i].label for i in s.videos.folds[0].train} for s in experiment.splits
    )
    if variant.needs_training and min(map(len, trained)) < 2:
        raise InputError("Its training videos are all of one class.")
    experiment.check_choices()
    return experiment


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
    probe = _variant("probe", settings)
    knn = _variant("knn", settings)
    notes = []
    wanted = [("Linear probe", probe, "official"), ("kNN", knn, "official")]
    wanted.append(("Retrieval, R@1", knn, "retrieval"))
    for_zero_shot = settings.keys() - {*setting_names(probe.method), *setting_names(knn.method)}
    if probe.candidates[0].parameters.spec.has_text:
        zero_shot = _variant("zero-shot", settings)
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
            cells.append(Cell(title, _experiment(dataset, variant, protocol, splits)))
        except ActbenchError as error:
            failures.append(error)
            notes.append(f"{title} is left out. {error}")
    if not cells:
        raise failures[0]
    for note in notes:
        reporter.note(note)
    return cells, notes
