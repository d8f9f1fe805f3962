"""What the methods that put a classifier on a few features share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from actbench._utils.arrays import Array
from actbench.features.classifiers import Classifier, Kind, check_enough
from actbench.methods.base import Clip, Method, TrainingSet


@dataclass(frozen=True)
class TabularParameters:
    classifier: Kind


P = TypeVar("P", bound=TabularParameters)


class TabularMethod(Method[P]):
    """Its state holds the training features, as a fitted classifier could only be pickled."""

    single_threaded = True

    @abstractmethod
    def learn(self, training: TrainingSet) -> dict[str, Array]:
        """The training clips' "features", and whatever `features` needs."""

    @abstractmethod
    def features(self, clips: Sequence[Clip], learnt: Mapping[str, Array]) -> Array: ...

    def fit(self, training: TrainingSet) -> None:
        check_enough(training.labels, self.name)
        self.restore({**self.learn(training), "labels": training.labels}, training.class_count)

    def state(self) -> dict[str, Array]:
        return self._state

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        self._state, self._class_count = dict(state), class_count
        self._classifier = Classifier(
            self.parameters.classifier, state["features"], state["labels"], self.context.seed
        )

    def predict(self, clips: Sequence[Clip]) -> Array:
        return self._classifier.probabilities(self.features(clips, self._state), self._class_count)
