"""An experiment, and the jobs that it expands into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

from actbench._utils.code_digest import codes_in, unreadable_in
from actbench._utils.progress import ranges_text
from actbench.datasets.dataset import Dataset
from actbench.errors import InputError, abbreviate, command, option
from actbench.experiment.job import TrainingJob
from actbench.experiment.model_selection import inner_folds
from actbench.experiment.splits import DatasetSplit, base_config, checked_splits
from actbench.experiment.staleness import with_current_revisions
from actbench.experiment.variants import Entry, Fusion, Imported, Search, Trainable, variants_of
from actbench.protocols.base import Protocol
from actbench.runs.fusion import fusion_config
from actbench.runs.record import RunConfig
from actbench.runs.store import run_folder


@dataclass(frozen=True)
class Experiment:
    """Methods to run on a dataset under a protocol, for some splits and seeds."""

    dataset: Dataset
    protocol: Protocol
    entries: Sequence[Entry]
    split_numbers: Sequence[int] | None = None  # None is all
    seeds: Sequence[int] = (0,)

    @cached_property
    def variants(self) -> list[Trainable]:
        """All that must be trained for its entries."""
        return list(dict.fromkeys(part for entry in self.entries for part in variants_of(entry)))

    @cached_property
    def splits(self) -> list[DatasetSplit]:
        needs_training = any(variant.needs_training for variant in self.variants)
        return checked_splits(self.dataset, self.protocol, self.split_numbers, needs_training)

    @cached_property
    def configs(self) -> dict[Entry, RunConfig]:
        """The configuration of each entry, and of each part of a fusion."""
        base = base_config(self.dataset, self.protocol)
        configs: dict[Entry, RunConfig] = {}
        for part in dict.fromkeys(part for entry in self.entries for part in entry.weights()):
            configs[part] = part.config(base, self.dataset.flow)
        trained = [configs[variant] for variant in self.variants]
        current = with_current_revisions(trained, self.dataset, self.splits)
        configs.update(zip(self.variants, current, strict=True))
        for entry in self.entries:
            if isinstance(entry, Fusion):
                parts = [(weight, configs[part]) for part, weight in entry.weights().items()]
                configs[entry] = fusion_config(entry.method_name, parts)
        return configs

    def folder(self, entry: Entry, split: int, seed: int) -> Path:
        """Return where the run of an entry, or of one of its parts, is saved."""
        return run_folder(self.dataset.cache.workspace, self.configs[entry], split, seed)

    def check(self) -> None:
        """Raise for what could not run, before any video is decoded."""
        for variant in self.variants:
            self.protocol.check(variant.method)
            for candidate in variant.candidates:
                candidate.get_ready()
                variant.method.check(candidate.parameters, self.dataset.classes)
        self.check_choices()
        self._check_imports()

    def check_choices(self) -> None:
        """Raise unless every fold has the training videos on which to choose among settings."""
        searches = [variant for variant in self.variants if isinstance(variant, Search)]
        for search, split in product(searches, self.splits):
            for fold in range(len(split.videos.folds)):
                inner_folds(search, split, fold)

    def notes(self) -> list[str]:
        """Return what to tell the user before it runs."""
        notes = list(self.protocol.notes(self.dataset))
        for variant in self.variants:
            codes = [variant.codes(self.dataset.flow), self.configs[variant].protocol.code]
            if kinds := unreadable_in(codes_in(codes)):
                notes.append(
                    f"{variant.row_name()} is never reused, because actbench cannot tell whether"
                    f" its {abbreviate(kinds)} has changed. To have it reused, make that object"
                    " in the function that uses it."
                )
        return notes

    def _check_imports(self) -> None:
        """Raise unless every imported part has scores for each split and seed."""
        for part in self.configs:
            if not isinstance(part, Imported):
                continue
            for seed in self.seeds:
                numbers = sorted(split.number for split in self.splits)
                if lacking := [n for n in numbers if not self.folder(part, n, seed).exists()]:
                    raise InputError(
                        f"{part.row_name()} has no scores for {self.protocol.split_noun}"
                        f" {ranges_text(lacking)} with seed {seed} under the protocol"
                        f" {self.protocol.full_name}. Import them, or give the"
                        f" {option('splits')} and {option('seeds')} that"
                        f" `{command('runs', function='list_runs')}` shows."
                    )

    def _batches(self) -> Iterator[list[Trainable]]:
        """Yield the variants that train together, so as to share the work of each fold."""
        variants = self.variants
        has_folds = any(len(split.videos.folds) > 1 for split in self.splits)
        together = [variant for variant in variants if has_folds and variant.method.single_threaded]
        if together:
            yield together
        yield from ([variant] for variant in variants if variant not in together)

    def jobs(self, force: bool = False) -> list[TrainingJob]:
        """Return every job, finished or not, in an order that all shards agree on."""
        return [
            TrainingJob({variant: self.configs[variant] for variant in batch}, split, seed, force)
            for batch in self._batches()
            for seed in self.seeds
            for split in self.splits
        ]
