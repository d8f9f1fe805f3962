"""The score to beat with no information at all."""

from collections.abc import Mapping, Sequence

import numpy as np

from actbench._utils.arrays import Array
from actbench.methods.base import Clip, Method, NoParameters, TrainingSet, register


@register
class Majority(Method[NoParameters]):
    name = "majority"
    version = 1
    summary = "Always the commonest training class"
    control = True
    single_threaded = True

    @classmethod
    def deterministic(cls, parameters: NoParameters) -> bool:
        return True

    def fit(self, training: TrainingSet) -> None:
        counts = np.bincount(training.labels, minlength=training.class_count)
        self._shares = counts / counts.sum()

    def predict(self, clips: Sequence[Clip]) -> Array:
        return np.tile(self._shares, (len(clips), 1))

    def state(self) -> dict[str, Array]:
        return {"shares": self._shares}

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        self._shares = state["shares"]
