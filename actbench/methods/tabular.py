"""What the methods that put a classifier on a few features share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, TypeVar

from pydantic import Field

from actbench._utils.arrays import Array
from actbench._utils.records import added_later
from actbench.features.classifiers import Classifier, ClassifierKind, check_enough
from actbench.methods.base import Clip, Method, TrainingSet

ClassifierChoice = Annotated[
    ClassifierKind,
    Field(description="Linear discriminants, 5 nearest neighbours or a random forest"),
]


@dataclass(frozen=True)
class TabularParameters:
    classifier: ClassifierChoice
    shrink_lda: Annotated[bool, Field(description="Give lda the shrinkage of Ledoit and Wolf")] = (
        added_later(True)
    )


P = TypeVar("P", bound=TabularParameters)


class TabularMethod(Method[P]):
    """A classifier on a vector of features. A subclass gives `fit_transform` and `transform`.

    Its state holds the training features, as a fitted classifier could only be pickled.
    """

    single_threaded = True

    @abstractmethod
    def fit_transform(self, training: TrainingSet) -> dict[str, Array]:
        """Return the training clips' features under "features", and all that `transform` needs."""

    @abstractmethod
    def transform(self, clips: Sequence[Clip], learnt: Mapping[str, Array]) -> Array:
        """Return the features (clips, features), given what `fit_transform` returned."""

    @classmethod
    def deterministic(cls, parameters: P) -> bool:
        return parameters.classifier != "forest"

    def fit(self, training: TrainingSet) -> None:
        check_enough(training.labels, self.name)
        learnt = self.fit_transform(training)
        self.restore({**learnt, "labels": training.labels}, training.class_count)

    def state(self) -> dict[str, Array]:
        return self._state

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        self._state = dict(state)
        self._class_count = class_count
        self._classifier = Classifier(
            self.parameters.classifier,
            state["features"],
            state["labels"],
            seed=self.context.seed,
            shrink_lda=self.parameters.shrink_lda,
        )

    def predict(self, clips: Sequence[Clip]) -> Array:
        return self._classifier.probabilities(self.transform(clips, self._state), self._class_count)
