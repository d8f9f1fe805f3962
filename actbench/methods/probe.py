"""A linear classifier on a frozen model: what its pretraining gives for free."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from actbench._utils.arrays import Array
from actbench.errors import InputError
from actbench.features.logistic import LinearClassifier, choose_penalty, fit_logistic
from actbench.methods.base import Clip, TrainingSet, register
from actbench.methods.frozen import FrozenMethod, FrozenParameters, clip_embeddings


@dataclass(frozen=True)
class ProbeParameters(FrozenParameters):
    c: Annotated[
        Annotated[float, Field(ge=1e-6, le=1e6)] | Literal["auto"],
        Field(
            description="The inverse strength of the L2 penalty. auto chooses on training videos"
        ),
    ] = 0.01


@register
class Probe(FrozenMethod[ProbeParameters]):
    name = "probe"
    version = 1
    summary = "Logistic regression on a frozen model, by default DINOv2-S"
    parameter_class = ProbeParameters

    def fit(self, training: TrainingSet) -> None:
        if len(set(training.labels)) < 2:
            raise InputError("probe needs training videos in at least 2 classes.")
        features = clip_embeddings(training.clips)
        c = self.parameters.c
        if c == "auto":
            c = choose_penalty(features, training.labels, training.groups, training.class_count)
            self.context.reporter.note(f"Chose c={c:g} on the training videos.")
        self._classifier = fit_logistic(features, training.labels, training.class_count, c)

    def predict(self, clips: Sequence[Clip]) -> Array:
        return self._classifier.probabilities(clip_embeddings(clips))

    def state(self) -> dict[str, Array]:
        return {"weights": self._classifier.weights, "biases": self._classifier.biases}

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        self._classifier = LinearClassifier(state["weights"], state["biases"])
