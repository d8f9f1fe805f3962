"""Stands between a dataset and a method, so that no method sees what it must not."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from actbench._utils.arrays import Floats
from actbench._utils.records import digest
from actbench.datasets.dataset import Dataset
from actbench.errors import ActbenchError, InputError, some
from actbench.experiment.clips import make_clip, method_context
from actbench.experiment.variants import Variant
from actbench.methods.base import Clip, Context, Method, TrainingSet
from actbench.representations.base import Representation


def input_keys(variant: Variant, flow: Representation) -> dict[str, str]:
    return {name: representation.key for name, representation in variant.inputs(flow).items()}


def _clips(
    variant: Variant, dataset: Dataset, ids: Sequence[str], padded_frames: Sequence[int]
) -> list[Clip]:
    inputs, padded = variant.inputs(dataset.flow), dict(enumerate(padded_frames))
    videos = (dataset.videos[video_id] for video_id in ids)
    return [
        make_clip(dataset.cache, v.sha256, v.frames, inputs, padded.get(v.label, 0)) for v in videos
    ]


@dataclass(frozen=True)
class Model:
    """A fitted method, and what it was fitted on."""

    variant: Variant
    method: Method[Any]
    inputs: dict[str, str]
    training_ids: frozenset[str]
    padded_frames: Sequence[int]  # by label, for a protocol that is known to leak

    @classmethod
    def fit(
        cls,
        variant: Variant,
        dataset: Dataset,
        ids: Sequence[str],
        context: Context,
        padded_frames: Sequence[int] = (),
        kept: dict[Hashable, Any] | None = None,
    ) -> "Model":
        """`kept` carries work from one model to the next on these same videos."""
        videos = [dataset.videos[video_id] for video_id in ids]
        labels = np.array([video.label for video in videos], np.int64)
        groups = np.unique([video.group for video in videos], return_inverse=True)[1]
        clips = _clips(variant, dataset, ids, padded_frames)
        inputs = variant.inputs(dataset.flow)
        context = method_context(context, inputs, dataset.cache, dataset.manifest.videos)
        method = variant.method(variant.parameters, context)
        method.fit(
            TrainingSet(clips, labels, groups, len(dataset.classes), {} if kept is None else kept)
        )
        return cls(
            variant, method, input_keys(variant, dataset.flow), frozenset(ids), padded_frames
        )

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
        clips = _clips(self.variant, dataset, [ids[i] for i in order], self.padded_frames)
        shuffled = np.asarray(self.method.predict(clips))
        if shuffled.shape != (len(ids), len(dataset.classes)) or not np.isfinite(shuffled).all():
            raise ActbenchError(f"{name} did not give a finite score for every video and class.")
        return shuffled[np.argsort(order)].astype(np.float32)
