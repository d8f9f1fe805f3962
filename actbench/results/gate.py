"""A gate for continuous integration: has any method got worse than a saved comparison?"""

import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError, field_validator

from actbench._utils.progress import ranges_text
from actbench._utils.records import first_problem
from actbench._utils.text_table import percent, points
from actbench.errors import InputError, command
from actbench.metrics.base import METRICS, get_metric
from actbench.metrics.row import Row
from actbench.migrations.baselines import RowNames, full_names, hides_its_settings
from actbench.protocols.base import all_metrics
from actbench.protocols.registry import protocol_of
from actbench.workspace import Workspace

_ROUNDING = 1e-9


class Recorded(BaseModel):
    """One row of a saved comparison."""

    name: str
    full_name: str = ""  # which an earlier release did not save
    method: str = ""
    recipe: str | None = None
    flow: str | None = None
    dataset: str
    dataset_digest: str = ""
    splits: list[int] = Field(min_length=1)
    pooled: bool = False  # an earlier release took the mean of folds too
    top1: float = Field(ge=0, le=1)
    mean_class_accuracy: float | None = Field(default=None, ge=0, le=1)
    top5: float | None = Field(default=None, ge=0, le=1)
    macro_f1: float | None = Field(default=None, ge=0, le=1)
    map: float | None = Field(default=None, ge=0, le=1)
    metrics: dict[str, float | None] = {}  # its protocol's own
    protocol: str | None = None  # a file that lacks it has the next three
    validation: bool = False
    pairs: dict[int, tuple[str, ...]] | None = None
    uses_test_labels: bool = False
    tolerance: float | None = Field(default=None, ge=0, lt=1)

    def score(self, metric: str) -> float | None:
        """Return its score by the metric of that name, if the file has it."""
        scores = self.model_dump(include=set(METRICS)) | self.metrics
        return scores.get(metric)

    def fits(self, row: Row) -> bool:
        """Return whether a row was scored on the same videos, in the same way."""
        config = row.record.config
        protocol = protocol_of(row.record)
        return (
            self.dataset == config.dataset
            and self.dataset_digest in ("", config.dataset_digest)
            and self.protocol in (None, protocol.full_name)
            and self.validation == protocol.for_tuning
            and self.pairs == protocol.split_classes(row)
            and self.uses_test_labels == protocol.uses_test_labels
        )

    @property
    def names(self) -> RowNames:
        return RowNames(self.name, self.full_name, self.method, self.recipe, self.flow)


def _names_of(row: Row) -> RowNames:
    config = row.record.config
    flow = row.record.provenance.flow
    return RowNames(row.runs[0].name, row.full_name, config.method, config.recipe, flow)


class Baseline(BaseModel):
    """What `compare --format json` prints."""

    leaderboard: list[Recorded] = Field(min_length=1)
    ranked_by: str = "top1"

    @field_validator("leaderboard", mode="before")
    @classmethod
    def _a_row_for_each_dataset(cls, lines: Any) -> Any:
        rows = []
        for line in lines if isinstance(lines, list) else ():
            cells = isinstance(line, dict) and line.get("by_dataset")
            if isinstance(cells, dict):
                shared = {"tolerance": line.get("tolerance")}
                rows += [shared | cell for cell in cells.values() if isinstance(cell, dict)]
            else:
                rows.append(line)
        return rows or lines

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(old.dataset for old in self.leaderboard))

    def on(self, dataset: str) -> "Baseline":
        """Return its rows on one dataset."""
        kept = [old for old in self.leaderboard if old.dataset == dataset]
        return self.model_copy(update={"leaderboard": kept})

    def only(self, names: Collection[str], rows: Sequence[Row] = ()) -> "Baseline":
        """Return its rows that have one of those names or methods, or are among those rows."""
        kept = [
            old
            for old in self.leaderboard
            if {old.name, old.full_name, old.method} & set(names) or self._versions(old, rows)
        ]
        if not kept:
            raise InputError(f"The baseline has none of {', '.join(sorted(names))}.")
        return Baseline(leaderboard=kept, ranked_by=self.ranked_by)

    def _versions(self, old: Recorded, rows: Sequence[Row]) -> list[Row]:
        """Return the rows that have its method and settings, whatever their code and names."""
        recorded = [other.names for other in self.leaderboard]
        found = full_names(old.names, recorded, list(map(_names_of, rows)))
        return [row for row in rows if row.full_name in found]

    def _fault(
        self,
        old: Recorded,
        rows: Sequence[Row],
        workspace: Workspace,
        tolerance: float,
        either_way: bool,
    ) -> str | None:
        from actbench.experiment.staleness import why_outdated

        versions = sorted(self._versions(old, rows), key=lambda row: row.finished, reverse=True)
        if hides_its_settings(old.names) and len({row.full_name for row in versions}) != 1:
            return (
                f"{old.name} has not been run, or is not known by that name here. Run its row, and"
                f" give it the name with `{command('runs rename', function='rename_runs')}`."
            )
        causes = [why_outdated(workspace, row.record) for row in versions]
        if versions and all(causes):
            return f"{old.name} has no run that is known to be current. {causes[0]}"
        current = next(
            (row for row, cause in zip(versions, causes, strict=True) if not cause), None
        )
        if not current or not set(old.splits) <= set(current.splits):
            return f"{old.name} has not been run on all of the splits {ranges_text(old.splits)}."
        row = current.on(old.splits)
        if row.runs[0].on_other_version:
            return f"{old.name} has not been run on the {old.dataset} now prepared."
        if not old.fits(row):
            return f"{old.name} was recorded on other videos, or by another protocol."
        metric = get_metric(self.ranked_by, all_metrics(protocol_of(row.record)))
        was = old.score(metric.name)
        if was is None:
            return f"The baseline has no {metric.title} for {old.name}. Save it again."
        now = row.score(metric) if old.pooled else float(row.by_split(metric).mean())
        if math.isnan(now):
            return f"{old.name} no longer has a score by {metric.title}."
        allowed = tolerance if old.tolerance is None else old.tolerance
        change = abs(was - now) if either_way else was - now
        if change <= allowed + _ROUNDING:
            return None
        return (
            f"{old.name} has gone from {percent(was)} to {percent(now)}"
            f" {metric.title}, past its tolerance of {points(allowed)} points."
        )

    def faults(
        self, rows: Sequence[Row], workspace: Workspace, tolerance: float, either_way: bool = False
    ) -> list[str]:
        """Return a sentence for each row that the installed code has not been shown to match.

        Args:
            rows: The rows as they now are, in all their versions.
            workspace: The one that holds them.
            tolerance: The fall that is forgiven, as a fraction.
            either_way: Whether a rise counts too.
        """
        faults = [
            self._fault(old, rows, workspace, tolerance, either_way) for old in self.leaderboard
        ]
        return list(dict.fromkeys(filter(None, faults)))


def load_baseline(path: Path) -> Baseline:
    """Return the comparison that a JSON file holds."""
    try:
        return Baseline.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else "it is not UTF-8"
        raise InputError(
            f"{path} is not a baseline: {cause}. Save a comparison in the format JSON."
        ) from error
