"""Stands between a dataset and a method, so that no method sees what it must not."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from actbench._utils.arrays import Array, Floats, are_probabilities, from_logits
from actbench._utils.records import digest
from actbench.datasets.dataset import Dataset
from actbench.errors import ActbenchError, InputError, abbreviate
from actbench.experiment.clips import ReadMemo, make_clip, method_context
from actbench.experiment.variants import Variant
from actbench.methods.base import Clip, Context, Method, TrainingSet
from actbench.protocols.base import EvalSplit

_UNALTERED = EvalSplit(())


def probabilities(method: Method[Any], given: Array, shape: tuple[int, int]) -> Floats:
    """Return the scores (clips, classes) that a method gave as probabilities, if they are not."""
    scores = np.asarray(given, np.float64)
    if scores.shape != shape:
        raise ActbenchError(
            f"{method.name} must give a score for every video and class, in the shape"
            f" {shape}, and it gave {scores.shape}."
        )
    if not np.isfinite(scores.max(axis=1)).all():  # the log of a probability may be -inf
        raise ActbenchError(f"{method.name} did not give a finite score for every video and class.")
    if are_probabilities(scores):
        return scores.astype(np.float32)
    method.context.reporter.note(
        f"The scores of {method.name} are not probabilities, so they are taken as logits."
    )
    return from_logits(scores)


def checked_state(method: Method[Any]) -> dict[str, Array]:
    """Return a method's state, which must be numbers, or else its saved model would not open."""
    state = {name: np.asarray(value) for name, value in method.state().items()}
    if objects := [name for name, array in state.items() if array.dtype.hasobject]:
        raise ActbenchError(
            f"The state of {method.name} must be arrays of numbers, unlike {abbreviate(objects)}."
        )
    return state


def _clips(
    variant: Variant, dataset: Dataset, ids: Sequence[str], split: EvalSplit, memo: ReadMemo | None
) -> list[Clip]:
    inputs = variant.inputs(dataset.flow)
    clips = []
    for video_id in ids:
        video = dataset.videos[video_id]
        clip = make_clip(dataset.cache, video.sha256, video.frames, inputs, video.aspect, memo)
        clips.append(split.present(clip, video.label, inputs))
    return clips


@dataclass(frozen=True)
class Model:
    """A fitted method, and what it was fitted on."""

    variant: Variant
    method: Method[Any]
    inputs: dict[str, str]
    training_ids: frozenset[str]
    split: EvalSplit
    training: TrainingSet
    memo: ReadMemo | None

    @classmethod
    def fit(
        cls,
        variant: Variant,
        dataset: Dataset,
        ids: Sequence[str],
        context: Context,
        split: EvalSplit = _UNALTERED,
        shared: dict[Hashable, Any] | None = None,
        memo: ReadMemo | None = None,
    ) -> "Model":
        """Return a method fitted on some videos. `shared` carries work to the next one on them."""
        videos = [dataset.videos[video_id] for video_id in ids]
        training = TrainingSet(
            clips=_clips(variant, dataset, ids, split, memo),
            labels=np.array([video.label for video in videos], np.int64),
            groups=np.unique([video.group for video in videos], return_inverse=True)[1],
            class_count=len(dataset.classes),
            classes=dataset.classes,
            _shared={} if shared is None else shared,
        )
        inputs = variant.inputs(dataset.flow)
        context = method_context(
            context, inputs, dataset.cache, dataset.manifest.videos, dataset.classes
        )
        method = variant.method(variant.parameters, context)
        method.fit(training)
        return cls(
            variant, method, variant.input_keys(dataset.flow), frozenset(ids), split, training, memo
        )

    def score(self, dataset: Dataset, ids: Sequence[str]) -> Floats:
        """Return class probabilities, a row for each id."""
        name = self.method.name
        if self.variant.input_keys(dataset.flow) != self.inputs:
            raise InputError(f"This {name} model was not trained on {dataset.preset} flow.")
        if seen := sorted(self.training_ids.intersection(ids)):
            raise InputError(
                f"This {name} model was trained on the test videos {abbreviate(seen)}."
            )
        # Lists run class by class, so the order comes from the files' contents instead.
        seed = self.method.context.seed
        order = np.argsort([digest([seed, dataset.videos[each].sha256]) for each in ids])
        clips = _clips(self.variant, dataset, [ids[i] for i in order], self.split, self.memo)
        scores = self.split.scores(self.method, self.training, clips)
        shape = (len(ids), len(dataset.classes))
        return probabilities(self.method, scores, shape)[np.argsort(order)]
