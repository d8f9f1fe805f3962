"""Stands between a dataset and a method, so that no method sees what it must not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from actbench.arrays import Array, Floats, Pick
from actbench.dataset import Dataset
from actbench.errors import ActbenchError, InputError, some
from actbench.evaluation.variants import Variant
from actbench.methods.contract import Clip, Context, Method, TrainingSet
from actbench.records import digest
from actbench.representations.base import Representation
from actbench.representations.cache import Cache


def input_keys(variant: Variant, flow: Representation) -> dict[str, str]:
    inputs = variant.method.inputs(variant.parameters, flow)
    return {name: representation.key for name, representation in inputs.items()}


def make_clip(cache: Cache, sha256: str, frames: int, inputs: Mapping[str, Representation]) -> Clip:
    def read(name: str, start: int | None, stop: int | None, pick: Pick | None = None) -> Array:
        return cache.read(inputs[name], sha256, start, stop, pick)

    return Clip(frames, read)


def _clips(variant: Variant, dataset: Dataset, ids: Sequence[str]) -> list[Clip]:
    inputs = variant.method.inputs(variant.parameters, dataset.flow)
    videos = (dataset.videos[video_id] for video_id in ids)
    return [make_clip(dataset.cache, video.sha256, video.frames, inputs) for video in videos]


@dataclass(frozen=True)
class Model:
    """A fitted method, and what it was fitted on."""

    variant: Variant
    method: Method[Any]
    inputs: dict[str, str]
    training_ids: frozenset[str]

    @classmethod
    def fit(
        cls, variant: Variant, dataset: Dataset, ids: Sequence[str], context: Context
    ) -> "Model":
        videos = [dataset.videos[video_id] for video_id in ids]
        labels = np.array([video.label for video in videos], np.int64)
        groups = np.unique([video.group for video in videos], return_inverse=True)[1]
        method = variant.method(variant.parameters, context)
        method.fit(TrainingSet(_clips(variant, dataset, ids), labels, groups, len(dataset.classes)))
        return cls(variant, method, input_keys(variant, dataset.flow), frozenset(ids))

    def score(self, dataset: Dataset, ids: Sequence[str]) -> Floats:
        """Class probabilities, a row for each id."""
        name = self.method.name
        if input_keys(self.variant, dataset.flow) != self.inputs:
            raise InputError(f"This {name} model was not trained on {dataset.preset} flow.")
        if seen := sorted(self.training_ids.intersection(ids)):
            raise InputError(f"This {name} model was trained on the test videos {some(seen)}.")
        # Lists run class by class, so the order comes from the files' contents instead.
        seed = self.method.context.seed
        order = np.argsort([digest([seed, dataset.videos[each].sha256]) for each in ids])
        shuffled = self.method.predict(_clips(self.variant, dataset, [ids[i] for i in order]))
        if shuffled.shape != (len(ids), len(dataset.classes)) or not np.isfinite(shuffled).all():
            raise ActbenchError(f"{name} did not give a finite score for every video and class.")
        return shuffled[np.argsort(order)].astype(np.float32)
