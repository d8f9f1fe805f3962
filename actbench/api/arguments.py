"""Turns the loose arguments that the API takes into what the library needs."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from actbench._utils.progress import Reporter, TqdmReporter
from actbench.errors import InputError
from actbench.runs.record import MAX_SEED
from actbench.workspace import Workspace

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset
    from actbench.experiment.variants import MethodChoice
    from actbench.flow.estimator import FlowChoice

PathLike = str | os.PathLike[str]
DatasetChoice: TypeAlias = "str | Dataset | Sequence[str | Dataset] | None"


def listed(values: Any) -> list[Any]:
    """Return one value, several or none as a list."""
    if values is None:
        return []
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    return list(values)


def map_entries(mapping: Mapping[str, str] | Iterable[str]) -> list[str]:
    """Return roles by name as texts of the form NAME=ROLE."""
    if isinstance(mapping, Mapping):
        return [f"{name}={role}" for name, role in mapping.items()]
    return listed(mapping)


def backbone_settings(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the settings that go with a model, which is given apart from them."""
    values = {key.lower(): value for key, value in (settings or {}).items()}
    if "backbone" in values:
        raise InputError("The model is already the backbone, so leave out that setting.")
    return values


def whole_numbers(values: int | Iterable[int] | None, what: str) -> list[int]:
    """Return whole numbers, each once."""
    try:
        numbers = [operator.index(value) for value in listed(values)]
    except TypeError as error:
        raise InputError(f"{what} must be whole numbers, not {values!r}.") from error
    if any(not 0 <= number <= MAX_SEED for number in numbers):
        raise InputError(f"{what} must be from 0 to {MAX_SEED:,}, not {values!r}.")
    return list(dict.fromkeys(numbers))


def split_numbers_of(
    splits: int | Iterable[int] | str | None, otherwise: list[int] | None = None
) -> list[int] | None:
    """Return the numbers of the splits, or None for all."""
    if isinstance(splits, str) and splits == "all":
        return None
    return whole_numbers(splits, "splits") or otherwise  # type: ignore[arg-type]


def reporter_for(progress: bool | Reporter) -> Reporter:
    """Return the reporter that an argument `progress` stands for."""
    if isinstance(progress, Reporter):
        return progress
    return TqdmReporter() if progress else Reporter()


def method_name(method: "MethodChoice") -> str:
    """Return a name as it is, or that of a method's class."""
    if isinstance(method, str):
        return method
    from actbench.methods.base import METHODS

    return METHODS.adopt(method).name


def workspace_of(dataset: DatasetChoice, home: PathLike | None) -> Workspace:
    """Return the workspace at `home`, or else that of any open dataset, or the default."""
    workspaces: set[Workspace] = {
        one.cache.workspace for one in listed(dataset) if not isinstance(one, str)
    }
    if home or not workspaces:
        return Workspace.locate(home)
    if len(workspaces) > 1:
        raise InputError("These datasets are in different workspaces. Prepare them in one.")
    return workspaces.pop()


def open_each(
    datasets: DatasetChoice, workspace: Workspace, flow: "FlowChoice | None"
) -> "list[Dataset]":
    """Return each of the datasets once, or else the only one, as `open_current` does."""
    opened = (open_current(dataset, workspace, flow) for dataset in listed(datasets) or [None])
    return list({dataset.name: dataset for dataset in opened}.values())


def open_current(
    dataset: "str | Dataset | None", workspace: Workspace, flow: "FlowChoice | None"
) -> "Dataset":
    """Return a dataset as it is prepared now, or raise if its files have changed since."""
    from actbench.datasets.dataset import Dataset, open_dataset
    from actbench.datasets.staleness import check_current

    if isinstance(dataset, Dataset):
        opened = open_dataset(dataset.name, workspace.root, flow or dataset.preset)
    else:
        opened = open_dataset(dataset, workspace.root, flow)
    check_current(workspace, opened.manifest)
    return opened
