"""What `diagnose` returns: how far a run's accuracy drops on altered clips."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.progress import pluralise
from actbench._utils.text_table import Table, interval_points, percent, points
from actbench.checks.diagnose.alterations import ALTERATIONS
from actbench.checks.diagnose.drops import drop_interval
from actbench.checks.diagnose.record import ORIGINAL
from actbench.protocols.registry import dataset_title, split_title
from actbench.results.printable import Printable
from actbench.runs.record import Run

if TYPE_CHECKING:
    import pandas as pd

_FEW_GROUPS = 10
# So that a column for each alteration fits a terminal.
_NARROW_HEADERS = {
    "shuffled": "shuf-\nfled",
    "reversed": "re-\nversed",
    "background": "back-\nground",
    "compressed": "com-\npressed",
    "half-rate": "half-\nrate",
}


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
    """The result of a diagnosis. It prints as `actbench diagnose` does."""

    run: Run
    predictions: Mapping[str, Sequence[int]]  # a label for each test video, by alteration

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
        return {n: self._drop(n, everything) for n in ALTERATIONS if n in self.predictions}

    @cached_property
    def class_drops(self) -> dict[str, dict[str, Drop]]:
        """The drop by class, and then by alteration."""
        labels = self.run.labels
        return {
            self.run.record.classes[label]: {n: self._drop(n, labels == label) for n in self.drops}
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
        """Return what `diagnose --format json` prints."""
        record = self.run.record
        return {
            "method": self.run.name,
            "dataset": self.run.dataset,
            "split": record.split,
            "seed": record.seed,
            "drops": self._lines(),
            "predictions": {
                name: dict(zip(record.ids, (record.classes[each] for each in labels), strict=True))
                for name, labels in self.predictions.items()
            },
            "sentence": self.sentence,
        }

    def to_dataframe(self) -> "pd.DataFrame":
        """Return a line for each alteration, with no class, and then one for each in each class."""
        import pandas as pd

        return pd.DataFrame(self._lines())

    def to_csv(self) -> str:
        """Return what `diagnose --format csv` prints."""
        from actbench.results.render.as_data import csv_text

        return csv_text(self._lines())
