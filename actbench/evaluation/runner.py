"""Trains and evaluates methods on splits, skipping what has been done."""

import platform
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib import metadata

from actbench.dataset import Dataset
from actbench.datasets.leaks import find_leaks
from actbench.errors import InputError
from actbench.evaluation.model import Model, input_keys
from actbench.evaluation.runs import Provenance, Record, Run, Setup
from actbench.evaluation.variants import Variant
from actbench.methods.contract import Context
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


def _check_split(dataset: Dataset, number: int) -> None:
    if number not in dataset.splits:
        choices = ", ".join(map(str, dataset.splits))
        raise InputError(f"{dataset.name} has no split {number}. Choices: {choices}, all.")
    split = dataset.splits[number]
    if not split.train or not split.test:
        raise InputError(
            f"{dataset.name} has {len(split.train)} training and {len(split.test)} test videos"
            f" in split {number}. Prepare more videos or groups, or choose another --split."
        )
    if len(dataset.classes) < 2:
        raise InputError(f"{dataset.name} has only the class {dataset.classes[0]}. Add another.")
    # An official split is the benchmark, whatever its flaws. A user's own can be put right.
    if dataset.manifest.own and (leak := next(find_leaks(dataset.manifest, number), None)):
        raise InputError(
            f"{leak} Change the split and prepare it again."
            f" `actbench verify {dataset.name}` names every such pair."
        )


def _run(dataset: Dataset, variant: Variant, setup: Setup, number: int, context: Context) -> Run:
    split, manifest = dataset.splits[number], dataset.manifest
    flow = dataset.preset if setup.inputs else None
    name = variant.row_name(flow)
    context.reporter.note(f"Running {name} on {dataset.name}, split {number}.")
    inputs = variant.method.inputs(variant.parameters, dataset.flow)
    needed = {*split.train, *split.test}
    videos = [video for video in manifest.videos if video.id in needed]
    if bad := build(dataset.cache, list(inputs.values()), videos, context.reporter, context.device):
        raise bad_videos_error(bad, len(videos), f"Run `actbench verify {dataset.name}`.")
    start = time.perf_counter()
    model = Model.fit(variant, dataset, split.train, context)
    scores = model.score(dataset, split.test)
    provenance = Provenance(
        flow=flow,
        pretraining=model.method.pretraining,
        device=model.method.device,
        seconds=round(time.perf_counter() - start, 2),
        finished=datetime.now(UTC).isoformat(timespec="milliseconds"),
        packages=_packages(),
    )
    record = Record(
        setup=setup,
        name=name,
        control=variant.method.control,
        partial=manifest.partial,
        generated=manifest.generated,
        split=number,
        split_digest=split.digest,
        seed=context.seed,
        provenance=provenance,
        classes=dataset.classes,
        training_ids=split.train,
        ids=split.test,
        labels=tuple(dataset.videos[video_id].label for video_id in split.test),
        excluded=tuple(each.video.id for each in manifest.excluded),
    )
    return Run(record, scores)


def run_all(
    dataset: Dataset, variants: Sequence[Variant], splits: Sequence[int] | None, context: Context
) -> Iterator[Run]:
    """Yield the run of each variant on each split, by default all, as soon as it is saved."""
    workspace, splits = dataset.cache.workspace, splits or list(dataset.splits)
    for number in splits:
        _check_split(dataset, number)
    for variant in variants:
        setup = Setup(
            dataset=dataset.name,
            dataset_digest=dataset.manifest.digest,
            method=variant.method.name,
            version=variant.method.version,
            recipe=variant.recipe,
            parameters=asdict(variant.parameters),
            inputs=input_keys(variant, dataset),
        )
        for number in splits:
            folder = setup.folder(workspace, number, context.seed)
            if not folder.exists():
                # Staging first finds a read-only workspace before the training, not after it.
                with workspace.staging():
                    _run(dataset, variant, setup, number, context).save(workspace)
            yield Run.load(folder)
