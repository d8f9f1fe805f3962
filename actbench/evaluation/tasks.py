"""A task names a dataset, methods and splits, in a TOML file."""

import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from actbench.errors import InputError, lookup
from actbench.evaluation.runs import Setup
from actbench.records import first_problem
from actbench.shipped import shipped_files

_Name = Annotated[str, StringConstraints(to_lower=True)]


class Task(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    summary: str = ""
    dataset: _Name
    methods: list[_Name] = Field(min_length=1)
    recipe: _Name | None = None
    splits: list[int] | None = Field(default=None, min_length=1)  # None is all

    def covers(self, setup: Setup) -> bool:
        same_recipe = None in (self.recipe, setup.recipe) or self.recipe == setup.recipe
        return same_recipe and setup.method in self.methods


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
