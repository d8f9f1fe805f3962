"""The controls `majority` and `length`: what a method must beat without looking at a frame."""

from collections.abc import Mapping, Sequence

import numpy as np

from actbench._utils.arrays import Array
from actbench.methods.base import Clip, Method, NoParameters, TrainingSet, register


@register
class Majority(Method[NoParameters]):
    """The score to beat with no information at all."""

    name = "majority"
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


@register
class Length(Method[NoParameters]):
    """How much a dataset gives away through the length of its clips."""

    name = "length"
    summary = "A random forest on the frame count alone"
    control = True
    single_threaded = True

    def fit(self, training: TrainingSet) -> None:
        lengths = np.array([[clip.frames] for clip in training.clips])
        self.restore({"lengths": lengths, "labels": training.labels}, training.class_count)

    def state(self) -> dict[str, Array]:
        """Return the training examples. A forest could only be pickled, and regrows at once."""
        return self._examples

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        from sklearn.ensemble import RandomForestClassifier

        self._examples = dict(state)
        self._class_count = class_count
        self._forest = RandomForestClassifier(random_state=self.context.seed)
        self._forest.fit(state["lengths"], state["labels"])

    def predict(self, clips: Sequence[Clip]) -> Array:
        scores = np.zeros((len(clips), self._class_count))
        lengths = [[clip.frames] for clip in clips]
        scores[:, self._forest.classes_] = self._forest.predict_proba(lengths)
        return scores
