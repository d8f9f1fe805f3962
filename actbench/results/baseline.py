"""A gate for continuous integration: has any method got worse than a saved comparison?"""

from collections.abc import Collection, Sequence
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from actbench._utils.progress import ranges_text
from actbench._utils.records import first_problem
from actbench._utils.text_table import percent, points
from actbench.errors import InputError
from actbench.experiment.metrics import METRIC_TITLES, Metric
from actbench.results.rows import Row
from actbench.workspace import Workspace

_ROUNDING = 1e-9


class Recorded(BaseModel):
    """One row of a saved comparison."""

    name: str
    method: str = ""
    dataset: str
    dataset_digest: str = ""
    splits: list[int] = Field(min_length=1)
    top1: float = Field(ge=0, le=1)
    mean_class_accuracy: float | None = Field(default=None, ge=0, le=1)
    protocol: str | None = None  # a file that lacks it has the next three
    validation: bool = False
    pairs: dict[int, tuple[str, ...]] | None = None
    uses_test_labels: bool = False
    tolerance: float | None = Field(default=None, ge=0, lt=1)

    def fits(self, row: Row) -> bool:
        """Return whether a row was scored on the same videos, in the same way."""
        config = row.record.config
        protocol = row.record.protocol
        return (
            self.dataset == config.dataset
            and self.dataset_digest in ("", config.dataset_digest)
            and self.protocol in (None, protocol.full_name)
            and self.validation == protocol.for_tuning
            and self.pairs == protocol.split_classes(row)
            and self.uses_test_labels == protocol.uses_test_labels
        )

    def names(self, row: Row) -> bool:
        """Return whether a row is a version of this one. Versions differ by a suffix."""
        names = {row.record.name, row.runs[0].name}
        return self.name in names or self.name.rpartition("@")[0] in names


class Baseline(BaseModel):
    """What `compare --format json` prints."""

    leaderboard: list[Recorded] = Field(min_length=1)
    ranked_by: Metric = "top1"

    def only(self, names: Collection[str]) -> "Baseline":
        """Return its rows that have one of those names or methods."""
        kept = [each for each in self.leaderboard if {each.name, each.method} & set(names)]
        if not kept:
            raise InputError(f"The baseline has none of {', '.join(sorted(names))}.")
        return Baseline(leaderboard=kept, ranked_by=self.ranked_by)

    def _fault(
        self,
        old: Recorded,
        rows: Sequence[Row],
        workspace: Workspace,
        tolerance: float,
        either_way: bool,
    ) -> str | None:
        from actbench.experiment.currency import why_outdated

        versions = sorted(filter(old.names, rows), key=lambda row: row.finished, reverse=True)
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
        metric = "top1" if old.mean_class_accuracy is None else self.ranked_by
        was = getattr(old, metric)
        now = row.score(metric)
        allowed = tolerance if old.tolerance is None else old.tolerance
        change = abs(was - now) if either_way else was - now
        if change <= allowed + _ROUNDING:
            return None
        return (
            f"{old.name} has gone from {percent(was)} to {percent(now)}"
            f" {METRIC_TITLES[metric]}, past its tolerance of {points(allowed)} points."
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
            f"{path} is not a baseline: {cause}. Save one with `actbench compare --format json`."
        ) from error
