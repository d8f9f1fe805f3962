"""A weighted vote of the nearest training videos, in a frozen model's embedding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from actbench._utils.arrays import Array
from actbench.errors import InputError
from actbench.features.neighbours import knn_probabilities
from actbench.methods.base import Clip, TrainingSet, register
from actbench.methods.frozen import FrozenMethod, FrozenParameters, clip_embeddings


@dataclass(frozen=True)
class KnnParameters(FrozenParameters):
    neighbours: Annotated[
        int, Field(ge=1, le=10_000, description="How many vote, or all if there are fewer")
    ] = 20
    temperature: Annotated[
        float, Field(ge=1e-4, le=1e4, description="A vote weighs exp(cosine / temperature)")
    ] = 0.07


@register
class Knn(FrozenMethod[KnnParameters]):
    name = "knn"
    version = 1
    summary = "A vote of the nearest training videos on a frozen model, by default DINOv2-S"
    parameter_class = KnnParameters

    def fit(self, training: TrainingSet) -> None:
        if not training.clips:
            raise InputError("knn needs training videos.")
        state = {"features": clip_embeddings(training.clips), "labels": training.labels}
        self.restore(state, training.class_count)

    def predict(self, clips: Sequence[Clip]) -> Array:
        return knn_probabilities(
            clip_embeddings(clips),
            self._state["features"],
            self._state["labels"],
            self._class_count,
            neighbours=self.parameters.neighbours,
            temperature=self.parameters.temperature,
        )

    def state(self) -> dict[str, Array]:
        return self._state

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        self._state = dict(state)
        self._class_count = class_count
