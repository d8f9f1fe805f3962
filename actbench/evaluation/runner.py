"""Trains and evaluates methods on splits, and fuses their scores, skipping what has been done."""

import platform
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from actbench import team
from actbench.dataset import Dataset
from actbench.datasets.manifest import Split
from actbench.errors import DivergedError
from actbench.evaluation.fusion import fuse, fusion_setup
from actbench.evaluation.helping import Fitting
from actbench.evaluation.model import Model, input_keys
from actbench.evaluation.runs import Provenance, Record, Run, Setup
from actbench.evaluation.splits import checked_split
from actbench.evaluation.variants import Entry, Fusion, Variant
from actbench.methods.contract import Context
from actbench.records import weights_digest
from actbench.representations.builder import bad_videos_error, build

_RECORDED_PACKAGES = (
    "actbench",
    "decord2",
    "numba",
    "numpy",
    "opencv-contrib-python-headless",
    "scikit-learn",
    "timm",
    "torch",
)


def _packages() -> dict[str, str]:
    found = {
        name: distribution.version
        for name in _RECORDED_PACKAGES
        for distribution in metadata.distributions(name=name)
    }
    return {"python": platform.python_version(), **found}


@dataclass(frozen=True)
class _Runner:
    """For one split."""

    dataset: Dataset
    number: int
    split: Split
    validation: bool
    context: Context

    def run(self, entry: Entry) -> Run:
        workspace, setup = self.dataset.cache.workspace, self._setup(entry)
        folder = setup.folder(workspace, self.number, self.context.seed)
        if folder.exists():
            return Run.load(folder)
        if isinstance(entry, Fusion):
            parts = [(weight, self.run(variant)) for variant, weight in entry.weights().items()]
            fuse(setup, entry.row_name(self.dataset.preset), parts).save(workspace)
            return Run.load(folder)
        # The lock also finds a read-only workspace before the training, not after it.
        with workspace.changing(folder.name, self.context.reporter):
            checkpoint = workspace.checkpoints / self.dataset.name / f"{folder.name}.pt"
            try:
                if not folder.exists():
                    self._train(entry, setup, checkpoint)
            except DivergedError:
                checkpoint.unlink(missing_ok=True)
                raise
            checkpoint.unlink(missing_ok=True)
        return Run.load(folder)

    def _setup(self, entry: Entry) -> Setup:
        if isinstance(entry, Fusion):
            parts = [(weight, self._setup(variant)) for variant, weight in entry.weights().items()]
            return fusion_setup(entry.method_name, parts)
        weights = entry.method.start(entry.parameters).file
        return Setup(
            dataset=self.dataset.name,
            dataset_digest=self.dataset.manifest.digest,
            method=entry.method.name,
            version=entry.method.version,
            recipe=entry.recipe,
            parameters=asdict(entry.parameters),
            inputs=input_keys(entry, self.dataset.flow),
            weights_sha256=weights and weights_digest(weights),
            validation=self.validation,
        )

    def _build_inputs(self, variant: Variant) -> None:
        dataset, context, needed = self.dataset, self.context, {*self.split.train, *self.split.test}
        inputs = variant.method.inputs(variant.parameters, dataset.flow).values()
        videos = [video for video in dataset.manifest.videos if video.id in needed]
        for each in inputs:
            if bad := build(
                dataset.cache, [each.stored_form], videos, context.reporter, context.device
            ):
                raise bad_videos_error(bad, len(videos), f"Run `actbench verify {dataset.name}`.")

    def _train(self, variant: Variant, setup: Setup, checkpoint: Path) -> None:
        dataset, split, context = (
            self.dataset,
            self.split,
            replace(self.context, checkpoint=checkpoint),
        )
        workspace, name = dataset.cache.workspace, variant.row_name(dataset.preset)
        context.reporter.note(f"Running {name} on {dataset.name}, split {self.number}.")
        self._build_inputs(variant)
        if variant.method.shares_training:
            what = (workspace.root, dataset.name, dataset.preset, setup.method, setup.recipe)
            team.announce(Fitting(*what, setup.parameters, split.train, context.seed, checkpoint))
        start = time.perf_counter()
        model = Model.fit(variant, dataset, split.train, context)
        scores, facts = model.score(dataset, split.test), model.method.facts
        provenance = Provenance(
            flow=dataset.preset if variant.uses_flow else None,
            pretraining=variant.method.start(variant.parameters).name,
            device=facts.device,
            seconds=round(facts.earlier_seconds + time.perf_counter() - start, 2),
            finished=datetime.now(UTC).isoformat(timespec="milliseconds"),
            packages=_packages(),
            precision=facts.precision,
            processes=team.size() if variant.method.shares_training else 1,
        )
        record = Record(
            setup=setup,
            name=name,
            control=variant.method.control,
            partial=dataset.manifest.partial,
            generated=dataset.manifest.generated,
            split=self.number,
            split_digest=split.digest,
            seed=context.seed,
            provenance=provenance,
            classes=dataset.classes,
            training_ids=split.train,
            ids=split.test,
            labels=tuple(dataset.videos[video_id].label for video_id in split.test),
            excluded=tuple(each.video.id for each in dataset.manifest.excluded),
        )
        Run(record, scores).save(workspace, model.method.state(), facts.curve)


def run_all(
    dataset: Dataset,
    entries: Sequence[Entry],
    splits: Sequence[int] | None,
    context: Context,
    validation: bool = False,
) -> Iterator[Run]:
    """Yield the run of each entry on each split, by default all, as soon as it is saved."""
    runners = [
        _Runner(dataset, number, checked_split(dataset, number, validation), validation, context)
        for number in splits or dataset.splits
    ]
    for entry in entries:
        for runner in runners:
            yield runner.run(entry)
