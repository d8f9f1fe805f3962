"""Whether a saved run is what the code that is installed now would give."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from actbench._utils.code_digest import code_digest, use_nonce
from actbench._utils.dependencies import changed
from actbench._utils.records import digest, neutral_values, weights_digest
from actbench.datasets.dataset import Dataset
from actbench.datasets.flows import prepared_flow
from actbench.datasets.manifest import find_manifest
from actbench.errors import ActbenchError, CacheError, InputError, abbreviate
from actbench.experiment.splits import DatasetSplit
from actbench.experiment.variants import Variant
from actbench.flow.presets import DEFAULT_PRESET, PRESETS
from actbench.methods.base import METHODS
from actbench.representations.flow import Flow, StoredFlow
from actbench.representations.imported import imported_flows
from actbench.runs.files import read_run
from actbench.runs.record import Record, RunConfig
from actbench.runs.store import part_folders, run_folder, run_folders
from actbench.workspace import Workspace


def trained_flow(workspace: Workspace, record: Record) -> StoredFlow:
    """Return the flow that now has the name of the one that a run was trained on."""
    name = record.provenance.flow or DEFAULT_PRESET
    if name in PRESETS:
        return Flow(PRESETS[name])
    imported = imported_flows(workspace, record.config.dataset)
    if name in imported:
        return imported[name]
    manifest = find_manifest(workspace, record.config.dataset)
    definitions = manifest.flow_definitions if manifest else {}
    try:
        return prepared_flow(definitions, name)
    except ActbenchError as error:
        raise InputError(
            f"{record.name} was trained on the flow {name}, which is no longer here. {error}"
        ) from error


def predates_code_checks(record: Record, variant: Variant, flow: StoredFlow) -> bool:
    """Return whether a run has a user's code, which an earlier release digested by other rules."""
    return record.dependencies is None and bool(variant.codes(flow))


def installed_variant(record: Record, flow: StoredFlow) -> Variant:
    """Return the variant that made a run's model, or raise if its code or inputs are not the same.

    A user's code in a run that `predates_code_checks` is judged by its version alone.
    """
    config = record.fitted_config
    if config.method not in METHODS.all() and config.method not in METHODS.broken:
        where = shlex.quote(record.provenance.defined_in or "FILE.py:CLASS")
        raise InputError(f"The method {config.method} is not installed. Name it as {where}.")
    use_nonce(record.nonce)
    method = METHODS.get(config.method)
    is_edited = record.dependencies is not None and config.code != code_digest(method)
    if method.version != config.version or is_edited:
        raise InputError(
            f"The code of {config.method} has changed since {record.name} was run. Run it again."
        )
    # What only the training read need not be on the machine that predicts.
    _check_dependencies(record, may_be_gone=True)
    saved = neutral_values(method.parameter_class) | config.parameters
    variant = Variant.settle(method, config.recipe, saved)
    if predates_code_checks(record, variant, flow):
        return variant
    overrides = getattr(variant.parameters, "key_overrides", {})
    if any(config.parameters.get(name) != value for name, value in overrides.items()):
        raise InputError(f"The backbone or the texts of {record.name} have changed. Run it again.")
    if variant.input_keys(flow) != config.inputs:
        raise InputError(
            f"{record.name} was trained on other inputs than it would get now. Run it again."
        )
    return variant


def _check_dependencies(record: Record, may_be_gone: bool = False) -> None:
    if names := changed(record.dependencies or (), may_be_gone):
        raise InputError(
            f"{abbreviate(names)} has changed since {record.name} was run. Run it again."
        )


def _check_current(workspace: Workspace, record: Record) -> None:
    config = record.config
    if config.parts:
        for _, folder in part_folders(workspace, record):
            if not folder.exists():
                raise InputError(f"A part of {record.name} has been deleted. Run it again.")
            _check_current(workspace, read_run(folder).record)
    elif not config.imported:
        flow = trained_flow(workspace, record)
        for index in range(len(config.candidates) or 1):  # any of them could change the choice
            choices = tuple(replace(choice, index=index) for choice in record.choices[:1])
            _check_model(replace(record, choices=choices), flow)
        _check_dependencies(record)


def _check_model(record: Record, flow: StoredFlow) -> None:
    variant = installed_variant(record, flow)
    if predates_code_checks(record, variant, flow):
        raise InputError(
            f"An earlier release saved {record.name}, so its code cannot be checked. Run it again."
        )
    if record.nonce:
        raise InputError(
            f"{record.name} holds an object of which actbench cannot tell whether it has changed."
            " Make that object in the function that uses it, and run it again."
        )
    weights = variant.method.start(variant.parameters).file
    if weights and weights_digest(weights) != record.fitted_config.weights_sha256:
        raise InputError(f"{weights} has changed since {record.name} was run. Run it again.")


def why_outdated(workspace: Workspace, record: Record) -> str | None:
    """Return why a run cannot be taken for that of the installed code, with the remedy, if so."""
    try:
        _check_current(workspace, record)
    except ActbenchError as error:
        return str(error)
    return None


def _record_unless_damaged(folder: Path) -> Record | None:
    try:
        return read_run(folder).record
    except CacheError:  # which is reported if the run is used, and which `force` replaces
        return None


@dataclass(frozen=True)
class SavedRevisions:
    """Keeps runs apart that have one configuration, and yet would not give the same scores.

    Which files a user's code reads is known only once it has run, so they cannot be in a key.
    When one changes, or the protocol cuts other videos, the row gets a new revision.
    """

    dataset: Dataset
    splits: Sequence[DatasetSplit]

    @cached_property
    def _split_digests(self) -> dict[int, str]:
        return {split.number: split.videos.digest for split in self.splits}

    @cached_property
    def _folders(self) -> dict[str, dict[str, list[Path]]]:
        """The runs' folders by their method, and then by their key."""
        folders: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
        for folder in run_folders(self.dataset.cache.workspace.runs / self.dataset.name):
            method, key, _, _ = folder.name.rsplit("-", 3)
            folders[method][key].append(folder)
        return folders

    def _revisions(self, config: RunConfig) -> dict[str, list[Record]]:
        """Return the saved runs of a configuration, by their revision."""
        method = run_folder(self.dataset.cache.workspace, config, 1, 0).name.rsplit("-", 3)[0]
        revisions = {}
        for folders in self._folders[method].values():
            first = self._record_in(folders[0])
            if first and replace(first.config, revision="").key != config.key:
                continue
            records = [record for record in map(self._record_in, folders) if record]
            if records and replace(records[0].config, revision="").key == config.key:
                revisions[records[0].config.revision] = records
        return revisions

    @cached_property
    def _record_in(self) -> Callable[[Path], Record | None]:
        return cache(_record_unless_damaged)

    def _holds(self, record: Record) -> bool:
        split_digest = self._split_digests.get(record.split, record.split_digest)
        return split_digest == record.split_digest and not changed(record.dependencies or ())

    def current(self, config: RunConfig) -> RunConfig:
        """Return a configuration with the revision whose runs all still hold, or else a new one."""
        revisions = self._revisions(config)
        for revision, records in sorted(revisions.items()):
            if all(map(self._holds, records)):
                return replace(config, revision=revision)
        if not revisions:
            return config
        # Every shard of a command finds the same.
        return replace(config, revision=digest(sorted(revisions))[:8])
