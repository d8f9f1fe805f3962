"""How much a dataset gives away through the length of its clips."""

from collections.abc import Sequence

import numpy as np

from actbench.arrays import Array
from actbench.methods.contract import Clip, Method, NoParameters, TrainingSet
from actbench.methods.registry import register


@register
class Length(Method[NoParameters]):
    name = "length"
    version = 1
    summary = "A random forest on the frame count alone"
    control = True

    def fit(self, training: TrainingSet) -> None:
        from sklearn.ensemble import RandomForestClassifier

        self._class_count = training.class_count
        self._forest = RandomForestClassifier(random_state=self.context.seed)
        self._forest.fit([[clip.frames] for clip in training.clips], training.labels)

    def predict(self, clips: Sequence[Clip]) -> Array:
        scores = np.zeros((len(clips), self._class_count))
        lengths = [[clip.frames] for clip in clips]
        scores[:, self._forest.classes_] = self._forest.predict_proba(lengths)
        return scores
