"""What `diagnose` keeps and returns: a run's predictions on altered clips, and what they cost."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.progress import pluralise
from actbench._utils.records import read_record
from actbench._utils.text_table import Table, interval_points, percent, points
from actbench.checks.diagnose.alterations import ALTERATIONS
from actbench.protocols.registry import dataset_title, split_title
from actbench.results.render.formats import Printable
from actbench.runs.record import Run
from actbench.runs.store import folder_of, scores_sha256
from actbench.stats.outcomes import INTERVAL_LEVEL
from actbench.stats.seeds import t_critical
from actbench.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
ORIGINAL = "original"  # in place of an alteration's name

_FILE = "diagnosis.json"  # in the run's own folder
_FEW_GROUPS = 10
# Half a group each that falls, that rises, that stays right and that stays wrong.
_ADDED_DROPS = np.array([1, -1, 0, 0])
# So that a column for each alteration fits a terminal.
_NARROW_HEADERS = {
    "shuffled": "shuf-\nfled",
    "reversed": "re-\nversed",
    "background": "back-\nground",
    "compressed": "com-\npressed",
    "half-rate": "half-\nrate",
}


@dataclass(frozen=True)
class Predictions:
    """The label that a run gives each of its test videos, by alteration."""

    scores_sha256: str  # of the run, which a fusion's parts can change
    version: int  # of the alterations
    labels: dict[str, tuple[int, ...]] = field(default_factory=dict)


def load_predictions(workspace: Workspace, run: Run) -> Predictions | None:
    """Return what `diagnose` has saved of a run as it now is, if anything."""
    path = folder_of(workspace, run.record) / _FILE
    if not path.exists():
        return None
    saved = read_record(path, Predictions, FORMAT, "Delete it, and diagnose again.")
    return saved if saved.scores_sha256 == scores_sha256(run.scores) else None


def save_predictions(workspace: Workspace, run: Run, predictions: Predictions) -> None:
    """Keep them with the run, so that a diagnosis resumes and the report can show it."""
    workspace.save_record(folder_of(workspace, run.record) / _FILE, predictions, FORMAT)


def drop_interval(before: Array, after: Array, groups: Array) -> tuple[float, float]:
    """Return a paired 95% interval for the drop, from whether each video was and is right.

    The unit is the source group. As in Agresti and Min (2005), half a unit is added to each of the
    four outcomes, so that a few groups that happen to agree do not give an interval of no width.
    """
    _, indices = np.unique(groups, return_inverse=True)
    sizes = np.bincount(indices)
    drops = np.bincount(indices, before.astype(float) - after)
    observed = drops.sum() / sizes.sum()
    if len(sizes) < 2:
        return -1.0, 1.0
    total = sizes.sum() + 2 * sizes.mean()
    centre = drops.sum() / total
    squares = np.sum((drops - centre * sizes) ** 2)
    squares += 0.5 * np.sum((sizes.mean() * (_ADDED_DROPS - centre)) ** 2)
    effective_groups = sizes.sum() ** 2 / np.sum(sizes**2)
    margin = t_critical(effective_groups + 1, INTERVAL_LEVEL) * math.sqrt(squares) / total
    low = max(min(centre - margin, observed), -1)
    high = min(max(centre + margin, observed), 1)
    return float(low), float(high)


@dataclass(frozen=True)
class Drop:
    """What an alteration costs on some test videos. All but `clips` are fractions."""

    clips: int
    original: float
    altered: float
    drop: float
    interval_low: float
    interval_high: float

    @property
    def is_clear(self) -> bool:
        """Whether the interval leaves out 0."""
        return self.interval_low > 0 or self.interval_high < 0

    @property
    def interval_text(self) -> str:
        return interval_points(self.interval_low, self.interval_high)


@dataclass(frozen=True, repr=False)
class Diagnosis(Printable):
    """The result of a diagnosis. It prints as `actbench diagnose` does.

    Attributes:
        run: The saved run.
        predictions: A class's number for each of its test videos, by alteration and "original".
    """

    run: Run
    predictions: Mapping[str, Sequence[int]]

    def _drop(self, name: str, chosen: Array) -> Drop:
        before = np.equal(self.predictions[ORIGINAL], self.run.labels)[chosen]
        after = np.equal(self.predictions[name], self.run.labels)[chosen]
        low, high = drop_interval(before, after, np.array(self.run.record.groups)[chosen])
        original = float(before.mean())
        altered = float(after.mean())
        return Drop(len(before), original, altered, original - altered, low, high)

    @cached_property
    def drops(self) -> dict[str, Drop]:
        """The drop over all test videos, by alteration."""
        everything = np.ones(len(self.run.labels), bool)
        return {
            name: self._drop(name, everything) for name in ALTERATIONS if name in self.predictions
        }

    @cached_property
    def class_drops(self) -> dict[str, dict[str, Drop]]:
        """The drop by class, and then by alteration."""
        labels = self.run.labels
        return {
            self.run.record.classes[label]: {
                name: self._drop(name, labels == label) for name in self.drops
            }
            for label in np.unique(labels)
        }

    @property
    def title(self) -> str:
        record = self.run.record
        return f"{self.run.name} on {dataset_title(self.run)}, {split_title(record)}"

    @property
    def sentence(self) -> str:
        """The result, to quote."""
        drops = self.drops
        first = next(iter(drops))
        drop = drops[first]
        text = (
            f"{self.title}, scores {percent(drop.original)} on the test clips and"
            f" {percent(drop.altered)} with {ALTERATIONS[first].title}: a drop of"
            f" {points(drop.drop)} points (95% interval {drop.interval_text})"
        )
        if first != "still":
            return f"{text}."
        groups = len(set(self.run.record.groups))
        if drop.interval_low <= 0 < drop.drop and groups < _FEW_GROUPS:
            return f"{text}, which {pluralise(groups, 'source group')} cannot tell from chance."
        if drop.interval_low <= 0:
            return f"{text}, so it is not shown to need more than one frame."
        # Several frames can help as several views. Only their order shows that motion is used.
        shuffled = drops.get("shuffled")
        if shuffled is None:
            return f"{text}, so it needs more than one frame."
        cost = f"{points(shuffled.drop)} points ({shuffled.interval_text})"
        if shuffled.interval_low > 0:
            return f"{text}, and shuffling the frames costs {cost}, so it relies on motion."
        return (
            f"{text}, but shuffling the frames costs {cost}, so it needs several frames and is not"
            " shown to use their order."
        )

    def _overall_table(self) -> Table:
        lines = [["none", percent(next(iter(self.drops.values())).original), "", ""]]
        for name, drop in self.drops.items():
            title = f"{name}: {ALTERATIONS[name].title}"
            lines.append([title, percent(drop.altered), points(drop.drop), drop.interval_text])
        return Table(
            f"Diagnosis of {self.title}, seed {self.run.record.seed}",
            ["Alteration", "Top-1", "Drop", "95% interval"],
            lines,
            notes=["A drop is about this trained model. Altered clips are also new to it."],
        )

    def _class_table(self) -> Table:
        lines = [
            [name, percent(next(iter(drops.values())).original)]
            + [points(drop.drop) + ("*" if drop.is_clear else "") for drop in drops.values()]
            for name, drops in self.class_drops.items()
        ]
        headers = ["Class", "Top-1", *(_NARROW_HEADERS.get(name, name) for name in self.drops)]
        note = "* Its 95% interval leaves out 0. Intervals are not corrected for their number."
        return Table("Drop by class, in points", headers, lines, notes=[note])

    @property
    def tables(self) -> list[Table]:
        """Its tables, in the order in which they are printed."""
        return [self._class_table(), self._overall_table()]

    @property
    def notes(self) -> list[str]:
        return [self.sentence]

    def _lines(self) -> list[dict[str, Any]]:
        by_class = [(None, self.drops), *self.class_drops.items()]
        return [
            {"alteration": name, "class": class_name, **asdict(drop)}
            for class_name, drops in by_class
            for name, drop in drops.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return all of it as plain values, for JSON."""
        record = self.run.record
        return {
            "method": self.run.name,
            "dataset": self.run.dataset,
            "split": record.split,
            "seed": record.seed,
            "drops": self._lines(),
            "predictions": {
                name: dict(
                    zip(record.ids, (record.classes[label] for label in labels), strict=True)
                )
                for name, labels in self.predictions.items()
            },
            "sentence": self.sentence,
        }

    def to_dataframe(self) -> "pd.DataFrame":
        """Return a line for each alteration, first with no class and then by class."""
        import pandas as pd

        return pd.DataFrame(self._lines())

    def to_csv(self) -> str:
        """Return the lines of `to_dataframe` as CSV."""
        from actbench.results.render.as_data import csv_text

        return csv_text(self._lines())
