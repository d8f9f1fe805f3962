"""Which flow a name means for a dataset: an import, a preset, or another estimator's."""

import re
from collections.abc import Mapping
from typing import Any

from actbench.cache.store import RecordedFlow
from actbench.datasets.manifest import Manifest
from actbench.errors import ActbenchError, InputError, lookup, option
from actbench.flow.estimator import ESTIMATORS, FlowChoice, get_estimator
from actbench.flow.presets import PRESETS
from actbench.representations.flow import Flow, StoredFlow
from actbench.representations.frames import SHORT_SIDE_PX
from actbench.representations.imported import imported_flows
from actbench.workspace import Workspace

MIN_SIZE_PX = 32
MAX_SIZE_PX = 1080


def recorded_flows(manifest: Manifest) -> dict[str, StoredFlow]:
    """Return the presets' flows and those that a dataset was prepared with. No estimator loads."""
    flows: dict[str, StoredFlow] = {name: Flow(preset) for name, preset in PRESETS.items()}
    for name, definition in manifest.flow_definitions.items():
        flows[name] = RecordedFlow(name, definition)
    return flows


def split_size(name: str) -> tuple[str, int]:
    """Return the estimator and the short side that a name such as `tvl1@128` gives."""
    match = re.fullmatch(r"(.+)@(\d{1,6})", name)
    return (match[1], int(match[2])) if match else (name, SHORT_SIDE_PX)


def sized_name(estimator: str, size_px: int) -> str:
    """Return the name of an estimator's flow at that short side."""
    if not MIN_SIZE_PX <= size_px <= MAX_SIZE_PX:
        raise InputError(f"The size must be {MIN_SIZE_PX} to {MAX_SIZE_PX} px, not {size_px}.")
    return estimator if size_px == SHORT_SIDE_PX else f"{estimator}@{size_px}"


def computed_flow(choice: FlowChoice, size_px: int | None = None) -> tuple[str, Flow]:
    """Return the full name and the flow of a preset or an estimator, as its code is now."""
    named_px = SHORT_SIDE_PX
    if isinstance(choice, str):
        choice, named_px = split_size(choice)
    if size_px is not None and named_px not in (size_px, SHORT_SIDE_PX):
        raise InputError(f"The flow has two sizes, {named_px} and {size_px}. Give one.")
    size_px = named_px if size_px is None else size_px
    name, estimator = get_estimator(choice)
    name = sized_name(name, size_px)
    flow = Flow.of(estimator, size_px)
    _ = flow.key  # which reads any file of weights
    return name, flow


def prepared_flow(definitions: Mapping[str, dict[str, Any]], name: str) -> StoredFlow:
    """Return the flow of a name that was saved: its estimator's, or else the one that is cached.

    A user's file never runs because a workspace names it.
    """
    estimator = split_size(name)[0].partition("[")[0]
    try:
        if estimator not in {*PRESETS, *ESTIMATORS.all(), *ESTIMATORS.broken}:
            raise InputError(
                f"The flow estimator {estimator} is not installed."
                f" Name it with {option('flow', 'FILE.py:CLASS')}."
            )
        return computed_flow(name)[1]
    except ActbenchError as error:
        if name not in definitions:
            raise
        return RecordedFlow(name, definitions[name], str(error))


def chosen_flow(
    workspace: Workspace, manifest: Manifest, choice: FlowChoice
) -> tuple[str, StoredFlow]:
    """Return the name and the flow that a user's choice means. An import's name comes first."""
    imported = imported_flows(workspace, manifest.name)
    if isinstance(choice, str):
        if choice in imported:
            return choice, imported[choice]
        if choice in PRESETS or choice in manifest.flow_definitions:
            return choice, prepared_flow(manifest.flow_definitions, choice)
        if re.fullmatch(r"[\w-]+", choice):  # so that the message lists the dataset's own too
            known = [*recorded_flows(manifest), *ESTIMATORS.all(), *ESTIMATORS.broken, *imported]
            lookup(dict.fromkeys(known), choice.lower(), "flow preset")
    name, flow = computed_flow(choice)
    check_not_imported(workspace, manifest.name, name)
    return name, flow


def check_not_imported(workspace: Workspace, dataset: str, name: str) -> None:
    """Raise if an estimator's flow would have the name of one that was imported."""
    if name in imported_flows(workspace, dataset):
        raise InputError(
            f"{dataset} has imported flow named {name}, so no estimator's can have that name."
            " Give the estimator another name or setting."
        )
