"""A task names a dataset, methods and splits, in a TOML file."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from actbench._utils.records import first_problem
from actbench._utils.resources import shipped_files
from actbench.errors import InputError, lookup
from actbench.experiment.metrics import Metric
from actbench.experiment.protocols import Pairs
from actbench.experiment.runs import RunConfig
from actbench.experiment.terms import method_name, parse_terms

_Name = Annotated[str, StringConstraints(to_lower=True)]
_STRICT = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)


class Published(BaseModel):
    """Figures from a paper, in percent. They are shown beside measured ones, never ranked."""

    model_config = _STRICT

    source: str
    metric: Metric
    mean: dict[str, float]  # over all the splits, by method
    by_split: dict[str, list[float]] = {}

    def figure(self, method: str, splits: Sequence[int]) -> float | None:
        """As a fraction, if there is one for just those splits."""
        if len(splits) == 1 and splits[0] <= len(self.by_split.get(method, ())):
            return self.by_split[method][splits[0] - 1] / 100
        return self.mean[method] / 100 if method in self.mean and len(splits) == 3 else None


class Task(BaseModel):
    model_config = _STRICT

    summary: str = ""
    dataset: _Name
    methods: list[str] = Field(min_length=1)
    recipe: _Name | None = None
    settings: dict[_Name, bool | int | float | str] = {}
    splits: list[int] | None = Field(default=None, min_length=1)  # None is all
    validation: bool = False
    pairs: Pairs | None = None
    rank_by: Metric = "top1"
    published: Published | None = None

    def protocol(self, given: Pairs | None) -> Pairs | None:
        """Its own, on the classes that the user gave instead, if any."""
        if given and self.pairs:
            return replace(self.pairs, classes=given.classes)
        return given or self.pairs

    def covers(self, setup: RunConfig) -> bool:
        """By method and recipe alone, so that runs with --set or --flow are shown too."""
        for text in self.methods:
            recipes = {term.recipe or self.recipe for term in parse_terms(text)}
            fits = None in recipes or not setup.recipe or set(setup.recipe.split(", ")) <= recipes
            if fits and method_name(text) == setup.method:
                return True
        return False


def load_task(name_or_file: str) -> Task:
    path, shipped = Path(name_or_file).expanduser(), shipped_files("tasks")
    if name_or_file in shipped or not (path.is_file() or path.suffix):
        path = lookup(shipped, name_or_file, "task")
    try:
        return Task.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise InputError(f"The task {path} is not valid: {first_problem(error)}.") from error
    except ValueError as error:
        raise InputError(f"The task {path} is not TOML in UTF-8: {error}.") from error
