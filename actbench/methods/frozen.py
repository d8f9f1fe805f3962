"""Methods on the cached embeddings of a frozen backbone: `probe`, `knn`, and their base class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import Field

from actbench._utils.arrays import Array
from actbench._utils.records import added_later
from actbench.encoders.build import resolve
from actbench.encoders.spec import (
    DEFAULT_INPUT_PX,
    IMAGE_SAMPLING,
    AnyBackbone,
    BackboneSpec,
    Revision,
    library_of,
)
from actbench.errors import InputError
from actbench.features.classifiers import (
    LinearClassifier,
    choose_penalty,
    fit_logistic,
    knn_probabilities,
)
from actbench.methods.base import Clip, Method, Start, TrainingSet, register
from actbench.nn.recipe import Pretrained, WeightsFile
from actbench.representations.base import Representation
from actbench.representations.embeddings import Embeddings

MIN_INPUT_PX = 32
MAX_FRAMES_PER_VIDEO = 1024

_TIMM_DEFAULTS = {"input_px": DEFAULT_INPUT_PX, "frames": IMAGE_SAMPLING.frames}

Frames = Annotated[
    int,
    Field(ge=0, le=256, description="Frames in a clip. 0 is a video model's own, or else 5"),
]
Stride = Annotated[
    Annotated[int, Field(ge=0, le=1000)] | Literal["auto"],
    Field(description="The step between them. 0 spreads them evenly. auto is the model's own"),
]


@dataclass(frozen=True)
class FrozenParameters:
    """A backbone, and the views of a video that it embeds."""

    backbone: AnyBackbone = "vit_small_patch14_dinov2.lvd142m"
    pretrained: Pretrained = True
    weights: WeightsFile = ""
    revision: Revision = added_later("")
    input_px: Annotated[
        int,
        Field(
            ge=0, le=1024, description="The side of a timm model's or a module's input. 0 is 224"
        ),
    ] = 0
    frames: Frames = 0
    stride: Stride = added_later("auto")
    clips: Annotated[
        int, Field(ge=1, le=64, description="Clips of a video, whose embeddings are averaged")
    ] = added_later(1)
    crops: Annotated[
        int, Field(ge=1, le=5, description="Crops of each clip, along the frame's longer side")
    ] = added_later(1)
    precision: Annotated[
        Literal["auto", "float32"],
        Field(description="The type to embed in. auto is the device's fastest"),
    ] = added_later("auto")

    def __post_init__(self) -> None:
        if 0 < self.input_px < MIN_INPUT_PX:
            raise InputError(f"input_px must be 0, or at least {MIN_INPUT_PX}")
        if self.frames * self.clips > MAX_FRAMES_PER_VIDEO:
            raise InputError(f"frames times clips must be at most {MAX_FRAMES_PER_VIDEO:,}")
        if library_of(self.backbone) == "timm":  # so that one run has one name
            for name, default in _TIMM_DEFAULTS.items():
                if getattr(self, name) == default:
                    object.__setattr__(self, name, 0)

    @cached_property
    def spec(self) -> BackboneSpec:
        """The backbone. It is looked up once, and goes along to other processes."""
        return resolve(
            self.backbone, pretrained=self.pretrained, weights=self.weights, revision=self.revision
        )

    @cached_property
    def embeddings(self) -> Embeddings:
        return Embeddings.of(
            self.spec,
            input_px=self.input_px,
            frames=self.frames,
            stride=None if self.stride == "auto" else self.stride,
            clips=self.clips,
            crops=self.crops,
            precision=self.precision,
        )

    @property
    def key_overrides(self) -> dict[str, Any]:
        """Keys hold the backbone's revision, or else a timm model's defaults as numbers."""
        if library_of(self.backbone) != "timm":
            return self.spec.key_values
        return {name: getattr(self, name) or default for name, default in _TIMM_DEFAULTS.items()}


P = TypeVar("P", bound=FrozenParameters)


def clip_embeddings(clips: Sequence[Clip]) -> Array:
    """Return the mean embedding of each clip's views, as float32 (clips, features)."""
    means = []
    for clip in clips:
        views = clip.read("embeddings")
        means.append((views[:, 0] if views.ndim == 3 else views).mean(axis=0))
    return np.stack(means)


class FrozenMethod(Method[P]):
    """A method that reads only the embeddings of a frozen backbone."""

    single_threaded = True

    @classmethod
    def inputs(cls, parameters: P, flow: Representation) -> dict[str, Representation]:
        return {"embeddings": parameters.embeddings}

    @classmethod
    def start(cls, parameters: P) -> Start:
        start = Start.of(str(parameters.backbone), parameters.pretrained, parameters.weights)
        return replace(start, kinetics=parameters.spec.kinetics_labels)

    @classmethod
    def deterministic(cls, parameters: P) -> bool:
        return True

    def embed(self, clips: Sequence[Clip]) -> Array:
        return clip_embeddings(clips)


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
    """A linear probe, which shows what a model's pretraining gives for free."""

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
    """A weighted vote of the nearest training videos (Wu et al., 2018)."""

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
