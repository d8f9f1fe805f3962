"""A linear classifier on a frozen image model: what today's pretraining gives for free."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import InputError, check_ranges
from actbench.methods.base import Clip, Method, Start, TrainingSet
from actbench.methods.registry import register
from actbench.representations.base import Representation
from actbench.representations.embeddings import Embeddings

_RANGES = {"frames": (1, 100), "input_px": (32, 1024), "c": (1e-6, 1e6)}


@dataclass(frozen=True)
class ProbeParameters:
    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    pretrained: bool = True
    weights: str = ""
    input_px: int = 224
    frames: int = 5
    c: float = 0.01  # the inverse strength of the L2 penalty

    def __post_init__(self) -> None:
        check_ranges(self, _RANGES)


def _features(clips: Sequence[Clip]) -> Array:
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
        p = parameters
        return {
            "embeddings": Embeddings.of(p.backbone, p.pretrained, p.weights, p.input_px, p.frames)
        }

    @classmethod
    def start(cls, parameters: ProbeParameters) -> Start:
        return Start.of(parameters.backbone, parameters.pretrained, parameters.weights)

    def fit(self, training: TrainingSet) -> None:
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        if len(set(training.labels)) < 2:
            raise InputError("probe needs training videos in at least 2 classes.")
        scaler = StandardScaler().fit(features := _features(training.clips).astype(np.float64))
        model = LogisticRegression(C=self.parameters.c, max_iter=2000)
        model.fit(scaler.transform(features), training.labels)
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
        self._weights, self._biases = state["weights"], state["biases"]
