"""A linear classifier on a frozen image model: what today's pretraining gives for free."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from actbench._utils.arrays import Array
from actbench.errors import InputError
from actbench.methods.base import Clip, Method, Start, TrainingSet
from actbench.methods.registry import register
from actbench.nn.recipe import Backbone, Pretrained, WeightsFile
from actbench.representations.base import Representation
from actbench.representations.embeddings import Embeddings


@dataclass(frozen=True)
class ProbeParameters:
    backbone: Backbone = "vit_small_patch14_dinov2.lvd142m"
    pretrained: Pretrained = True
    weights: WeightsFile = ""
    input_px: Annotated[int, Field(ge=32, le=1024, description="The side of the model's input")] = (
        224
    )
    frames: Annotated[
        int, Field(ge=1, le=100, description="Evenly spaced frames whose embeddings are averaged")
    ] = 5
    c: Annotated[
        float, Field(ge=1e-6, le=1e6, description="The inverse strength of the L2 penalty")
    ] = 0.01


def _features(clips: Sequence[Clip]) -> Array:
    """Return each clip's mean embedding, as (clips, features)."""
    return np.stack([clip.read("embeddings").mean(axis=0) for clip in clips])


@register
class Probe(Method[ProbeParameters]):
    name = "probe"
    version = 1
    summary = "Logistic regression on a frozen image model, by default DINOv2-S"
    parameter_class = ProbeParameters
    single_threaded = True

    @classmethod
    def inputs(cls, parameters: ProbeParameters, flow: Representation) -> dict[str, Representation]:
        embeddings = Embeddings.of(
            parameters.backbone,
            pretrained=parameters.pretrained,
            weights=parameters.weights,
            input_px=parameters.input_px,
            count=parameters.frames,
        )
        return {"embeddings": embeddings}

    @classmethod
    def start(cls, parameters: ProbeParameters) -> Start:
        return Start.of(parameters.backbone, parameters.pretrained, parameters.weights)

    @classmethod
    def deterministic(cls, parameters: ProbeParameters) -> bool:
        return True

    def fit(self, training: TrainingSet) -> None:
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        if len(set(training.labels)) < 2:
            raise InputError("probe needs training videos in at least 2 classes.")
        features = _features(training.clips).astype(np.float64)
        scaler = StandardScaler().fit(features)
        model = LogisticRegression(C=self.parameters.c, max_iter=2000)
        model.fit(scaler.transform(features), training.labels)

        # The scaler is folded into the weights, and a class with no video can never win.
        rows = model.classes_[-len(model.coef_) :]  # with two classes, only the second has a row
        self._weights = np.zeros((training.class_count, features.shape[1]))
        self._biases = np.where(np.isin(range(training.class_count), model.classes_), 0.0, -np.inf)
        self._weights[rows] = model.coef_ / scaler.scale_
        self._biases[rows] = model.intercept_ - self._weights[rows] @ scaler.mean_

    def predict(self, clips: Sequence[Clip]) -> Array:
        from scipy.special import softmax

        return np.asarray(softmax(_features(clips) @ self._weights.T + self._biases, axis=1))

    def state(self) -> dict[str, Array]:
        return {"weights": self._weights, "biases": self._biases}

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        self._weights = state["weights"]
        self._biases = state["biases"]
