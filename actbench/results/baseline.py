"""A gate for continuous integration: has any method got worse than a saved comparison?"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from actbench._utils.progress import ranges_text
from actbench._utils.records import first_problem
from actbench._utils.text_table import percent, points
from actbench.errors import InputError
from actbench.experiment.metrics import METRIC_TITLES, Metric
from actbench.results.rows import Row

_ROUNDING = 1e-9


class Recorded(BaseModel):
    name: str
    method: str = ""
    dataset: str
    dataset_digest: str = ""
    splits: list[int] = Field(min_length=1)
    top1: float = Field(ge=0, le=1)
    mean_class_accuracy: float | None = Field(default=None, ge=0, le=1)
    validation: bool = False
    pairs: dict[int, tuple[str, ...]] | None = None
    uses_test_labels: bool = False
    tolerance: float | None = Field(default=None, ge=0, lt=1)

    def fits(self, row: Row) -> bool:
        """Whether the row was scored on the same videos, in the same way."""
        setup = row.record.setup
        return (
            (self.dataset, self.validation, self.pairs)
            == (setup.dataset, setup.validation, row.pairs)
            and self.dataset_digest in ("", setup.dataset_digest)
            and self.uses_test_labels == setup.uses_test_labels
        )


class Baseline(BaseModel):
    """What `compare --format json` prints."""

    leaderboard: list[Recorded] = Field(min_length=1)
    ranked_by: Metric = "top1"

    def only(self, names: Sequence[str]) -> "Baseline":
        kept = [each for each in self.leaderboard if {each.name, each.method} & set(names)]
        if not kept:
            raise InputError(f"The baseline has none of {', '.join(names)}.")
        return Baseline(leaderboard=kept, ranked_by=self.ranked_by)

    def faults(
        self, rows: Sequence[Row], tolerance: float, or_better: bool = False
    ) -> Iterator[str]:
        for old in self.leaderboard:
            # A new version of a method has the old one's name, and a suffix while both have runs.
            namesakes = [
                r
                for r in rows
                if old.name == r.record.name or old.name.startswith(f"{r.record.name}@")
            ]
            latest = max(namesakes, key=lambda row: row.finished, default=None)
            if not latest or not set(old.splits) <= set(latest.splits):
                yield f"{old.name} has not been run on all of the splits {ranges_text(old.splits)}."
            elif not old.fits(row := latest.on(old.splits)):
                yield f"{old.name} was recorded on other videos, or by another protocol."
            else:
                metric = "top1" if old.mean_class_accuracy is None else self.ranked_by
                was, now = getattr(old, metric), row.score(metric)
                allowed = tolerance if old.tolerance is None else old.tolerance
                if (abs(was - now) if or_better else was - now) > allowed + _ROUNDING:
                    yield (
                        f"{old.name} has gone from {percent(was)} to {percent(now)}"
                        f" {METRIC_TITLES[metric]}, past its tolerance of {points(allowed)} points."
                    )


def load_baseline(path: Path) -> Baseline:
    try:
        return Baseline.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else "it is not UTF-8"
        raise InputError(
            f"{path} is not a baseline: {cause}. Save one with `actbench compare --format json`."
        ) from error
