"""An experiment, and the jobs that it expands into."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

from actbench._utils.code_digest import codes_in, unreadable_in
from actbench._utils.progress import ranges_text
from actbench.datasets.dataset import Dataset
from actbench.errors import InputError, abbreviate, command, option
from actbench.experiment.job import TrainingJob
from actbench.experiment.splits import DatasetSplit, base_config, checked_splits
from actbench.experiment.staleness import with_current_revisions
from actbench.experiment.variants import (
    Entry,
    Fusion,
    Imported,
    Search,
    Trainable,
    unreadable_objects,
)
from actbench.protocols.base import Protocol
from actbench.runs.record import RunConfig, fusion_config
from actbench.runs.store import run_folder
from actbench.workspace import Workspace


@dataclass(frozen=True)
class Experiment:
    """Methods to run on a dataset under a protocol, for some splits and seeds."""

    dataset: Dataset
    protocol: Protocol
    entries: Sequence[Entry]
    split_numbers: Sequence[int] | None = None  # None is all
    seeds: Sequence[int] = (0,)

    @property
    def workspace(self) -> Workspace:
        return self.dataset.cache.workspace

    @cached_property
    def parts(self) -> list[Entry]:
        """Its entries, with each fusion's parts in place of the fusion."""
        return list(dict.fromkeys(part for entry in self.entries for part in entry.weights()))

    @cached_property
    def variants(self) -> list[Trainable]:
        """The parts that must be trained."""
        return [part for part in self.parts if isinstance(part, Trainable)]

    @cached_property
    def splits(self) -> list[DatasetSplit]:
        needs_training = any(variant.needs_training for variant in self.variants)
        return checked_splits(self.dataset, self.protocol, self.split_numbers, needs_training)

    @cached_property
    def configs(self) -> dict[Entry, RunConfig]:
        """The configuration of each entry and each part."""
        base = base_config(self.dataset, self.protocol)
        trained = [variant.config(base, self.dataset.flow) for variant in self.variants]
        current = with_current_revisions(trained, self.dataset, self.splits)
        configs: dict[Entry, RunConfig] = dict(zip(self.variants, current, strict=True))
        for entry in [*self.parts, *self.entries]:
            if isinstance(entry, Imported):
                configs[entry] = entry.config(base, self.dataset.flow)
            elif isinstance(entry, Fusion):
                parts = [(weight, configs[part]) for part, weight in entry.weights().items()]
                configs[entry] = fusion_config(entry.method_name, parts)
        return configs

    def folder(self, entry: Entry, split: int, seed: int) -> Path:
        """Return where the run of an entry, or of one of its parts, is saved."""
        return run_folder(self.workspace, self.configs[entry], split, seed)

    def check(self) -> None:
        """Raise for what could not run, before any video is decoded."""
        for variant in self.variants:
            self.protocol.check(variant.method)
            for candidate in variant.candidates:
                candidate.get_ready()
                candidate.method.check(candidate.parameters, self.dataset.classes)
        self.check_choices()
        for part, seed in product(self.parts, self.seeds):
            if isinstance(part, Imported):
                self._check_imported(part, seed)

    def check_choices(self) -> None:
        """Raise unless every fold has the training videos on which to choose among settings."""
        searches = [variant for variant in self.variants if isinstance(variant, Search)]
        for search, split in product(searches, self.splits):
            for fold in range(len(split.videos.folds)):
                split.inner_folds(fold, search)

    def _check_imported(self, part: Imported, seed: int) -> None:
        numbers = sorted(split.number for split in self.splits)
        if lacking := [
            number for number in numbers if not self.folder(part, number, seed).exists()
        ]:
            raise InputError(
                f"{part.row_name()} has no scores for {self.protocol.split_noun}"
                f" {ranges_text(lacking)} with seed {seed} under the protocol"
                f" {self.protocol.full_name}. Import them, or give the {option('splits')} and"
                f" {option('seeds')} that `{command('runs', function='list_runs')}` shows."
            )

    def notes(self) -> list[str]:
        """Return what to tell the user before it runs."""
        notes = list(self.protocol.notes(self.dataset))
        for variant in self.variants:
            kinds = unreadable_objects(variant, self.dataset.flow)
            kinds += unreadable_in(codes_in(self.configs[variant].protocol.code))
            if kinds:
                notes.append(
                    f"{variant.row_name()} is never reused, because actbench cannot tell whether"
                    f" its {abbreviate(sorted(set(kinds)))} has changed. To have it reused, make"
                    " that object in the function that uses it."
                )
        return notes

    def jobs(self, force: bool = False) -> list[TrainingJob]:
        """Return every job, finished or not, in an order that all shards agree on."""
        has_folds = any(len(split.videos.folds) > 1 for split in self.splits)
        # These share one job, and so the work that they have in common on each fold.
        together = [entry for entry in self.variants if has_folds and entry.method.single_threaded]
        alone = [[entry] for entry in self.variants if entry not in together]
        batches = [together, *alone] if together else alone
        return [
            TrainingJob({entry: self.configs[entry] for entry in batch}, split, seed, force)
            for batch, seed, split in product(batches, self.seeds, self.splits)
        ]
