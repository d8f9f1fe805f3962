"""The two methods of Rodríguez-Moreno et al. (2020), each a classifier on a few features.

`csp` is Common Spatial Patterns over pixels, and `hof` is the histogram of optical flow that the
paper compares it with.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Annotated, Literal, TypeVar

import numpy as np
from pydantic import Field, Tag

from actbench._utils.arrays import Array, nearest_indices
from actbench._utils.records import added_later
from actbench._utils.settings import setting
from actbench.errors import InputError
from actbench.features import csp
from actbench.features.classifiers import (
    ClassifierKind,
    StandardisedClassifier,
    can_fit_classifier,
    check_fits_classifier,
    group_folds,
)
from actbench.methods.base import Clip, Inputs, Method, Panel, TrainingSet, register
from actbench.representations.base import Representation
from actbench.representations.frames import GreyFrames
from actbench.representations.thumbnails import Directions, Thumbnails, pool_over_time

_MAX_Q = 20
_SHRINKAGES = (0.5, 0.9, 0.1)  # the first wins a tie
_INNER_Q = 5  # while a shrinkage is chosen
_PATTERNS_SHOWN = 3

_MIN_SIZE_PX = 8

ClassifierChoice = Annotated[
    ClassifierKind,
    Field(description="Linear discriminants, 5 nearest neighbours or a random forest"),
]


@dataclass(frozen=True)
class TabularParameters:
    classifier: ClassifierChoice
    shrink_lda: bool = setting(added_later(True), "Give lda the shrinkage of Ledoit and Wolf")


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
    def transform(self, clips: Sequence[Clip], state: Mapping[str, Array]) -> Array:
        """Return the features (clips, features), given what `fit_transform` returned."""

    @classmethod
    def deterministic(cls, parameters: P) -> bool:
        return parameters.classifier != "forest"

    def fit(self, training: TrainingSet) -> None:
        check_fits_classifier(training.labels, self.name)
        state = self.fit_transform(training)
        self.restore({**state, "labels": training.labels}, training.class_count)

    def state(self) -> dict[str, Array]:
        return self._state

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        self._state = dict(state)
        self._class_count = class_count
        self._classifier = StandardisedClassifier(
            self.parameters.classifier,
            state["features"],
            state["labels"],
            seed=self.context.seed,
            shrink_lda=self.parameters.shrink_lda,
        )

    def predict(self, clips: Sequence[Clip]) -> Array:
        return self._classifier.predict_proba(self.transform(clips, self._state), self._class_count)


@dataclass(frozen=True)
class CspParameters(TabularParameters):
    classifier: ClassifierChoice = "lda"
    q: int = setting(5, "Filters kept at each end of the spectrum", 1, _MAX_Q)
    features: csp.Features = setting(
        "var", "Log powers alone, with each signal's extremes and IQR, or with 3 in all"
    )
    size_px: int = setting(25, "The side that frames are shrunk to", 4, 128)
    grid: int = setting(4, "Cells a side, which each give equally many pixels", 1, 32)
    pixels: int = setting(400, "How many of the most varying pixels are channels", 2, 4096)
    frames: int = setting(40, "Frames that a clip is resampled to. 0 keeps its own", 0, 1000)
    scaling: Literal["energy", "none"] = setting(
        "energy", "Whether each clip is scaled to unit energy"
    )
    shrinkage: Annotated[float, Field(ge=0, le=1), Tag("number")] | Literal["auto"] = setting(
        "auto", "The share of white noise in a covariance. auto is by cross-validation"
    )
    centre: bool = setting(added_later(True), "Take each channel's mean off it")
    power: csp.Power = setting(
        added_later("variance"), "A signal's variance over its frames, or its sum of squares"
    )

    def __post_init__(self) -> None:
        cells = self.grid**2
        max_pixels = cells * (self.size_px // self.grid) ** 2
        if self.pixels % cells or self.pixels > max_pixels:
            raise InputError(
                f"with grid={self.grid} and size_px={self.size_px}, pixels must be a multiple of"
                f" {cells} and at most {max_pixels}, not {self.pixels}"
            )
        if 2 * self.q > self.pixels or self.frames == 1:
            raise InputError("q can be half of pixels at most, and frames cannot be 1")


@register
class Csp(TabularMethod[CspParameters]):
    """Filters that tell classes apart by their power, with a clip as a trial."""

    name = "csp"
    summary = "Common Spatial Patterns, with each pixel of a tiny frame as a channel"
    parameter_class = CspParameters

    @classmethod
    def inputs(cls, parameters: CspParameters, flow: Representation) -> Inputs:
        return {"thumbnails": Thumbnails.at(parameters.size_px)}

    @classmethod
    def deterministic(cls, parameters: CspParameters) -> bool:
        # The seed also draws the folds on which a shrinkage is chosen.
        return super().deterministic(parameters) and parameters.shrinkage != "auto"

    def _frames(self, clip: Clip) -> Array:
        """Return the clip's thumbnails, repeated or dropped to the set length.

        Blending them would smooth short clips more than long ones.
        """
        frames = clip.read("thumbnails")
        return frames[nearest_indices(len(frames), self.parameters.frames or len(frames))]

    def _signal(self, frames: Array, pixels: Array) -> Array:
        """Return the chosen pixels as a signal (time, channels)."""
        chosen = frames.reshape(len(frames), -1)[:, pixels]
        unit_energy = self.parameters.scaling == "energy"
        return csp.normalise(chosen, centre=self.parameters.centre, unit_energy=unit_energy)

    def _fit_filters(self, training: TrainingSet) -> tuple[dict[str, Array], list[Array]]:
        """Return what was learnt, with filters for the largest q, and the clips' signals."""
        clips = [self._frames(clip) for clip in training.clips]
        variances = np.asarray(sum(frames.var(axis=0) for frames in clips)) / len(clips)
        pixels = csp.select_pixels(variances, self.parameters.grid, self.parameters.pixels)
        signals = [self._signal(frames, pixels) for frames in clips]
        shrinkage = self.parameters.shrinkage
        if shrinkage == "auto":
            shrinkage = _cross_validate_shrinkage(
                signals, training, self.parameters.power, self.context.seed
            )
        by_contrast = [
            csp.spatial_filters(csp.shrink(a, shrinkage), csp.shrink(b, shrinkage), _MAX_Q)
            for a, b in csp.contrasts(signals, training.labels)
        ]
        filters, patterns = np.array(by_contrast, np.float32).swapaxes(0, 1)
        state = {
            "variances": variances,
            "pixels": pixels,
            "shrinkage": np.array(shrinkage),
            "filters": filters,
            "patterns": patterns,
        }
        return state, signals

    def _features(self, signals: Sequence[Array], filters: Array) -> Array:
        features = self.parameters.features
        power = self.parameters.power
        return np.stack(
            [csp.extract_features(signal, filters, features, power) for signal in signals]
        )

    def fit_transform(self, training: TrainingSet) -> dict[str, Array]:
        # Each key fixes the parameters that its value does not depend on, so variants share it.
        features_key = replace(self.parameters, classifier="lda", shrink_lda=True)
        filters_key = ("filters", replace(features_key, q=1, features="var"))
        state, signals = training.shared(filters_key, lambda: self._fit_filters(training))
        filters = state["filters"][:, :, : self.parameters.q].copy()
        patterns = state["patterns"][:, :, : self.parameters.q].copy()
        features = training.shared(features_key, lambda: self._features(signals, filters))
        return state | {"filters": filters, "patterns": patterns, "features": features}

    def transform(self, clips: Sequence[Clip], state: Mapping[str, Array]) -> Array:
        signals = [self._signal(self._frames(clip), state["pixels"]) for clip in clips]
        return self._features(signals, state["filters"])

    @classmethod
    def panels(cls, state: Mapping[str, Array], classes: Sequence[str]) -> list[Panel]:
        variances = state["variances"]
        pixels = state["pixels"]
        patterns = state["patterns"]  # (contrast, end, q, channel)

        def on_frame(values: Array) -> Array:
            frame = np.full(variances.shape, np.nan)
            frame.flat[pixels] = values
            return frame

        names = [classes[label] for label in np.unique(state["labels"])]
        by_class = patterns[0, :, :_PATTERNS_SHOWN] if len(names) == 2 else patterns[:, 0, :1]
        panels = [
            Panel("variance over time", variances),
            Panel(f"the {len(pixels)} selected pixels", on_frame(variances.flat[pixels])),
        ]
        for name, class_patterns in zip(names, by_class, strict=True):
            for number, pattern in enumerate(class_patterns, start=1):
                panels.append(Panel(f"{name}: pattern {number}", on_frame(pattern), signed=True))
        return panels


def _cross_validate_shrinkage(
    signals: Sequence[Array], training: TrainingSet, power: csp.Power, seed: int
) -> float:
    """Return the shrinkage that does best on grouped folds of the training clips."""
    correct = np.zeros(len(_SHRINKAGES))
    for held_out in group_folds(training.groups, seed):
        if can_fit_classifier(training.labels[~held_out]):
            correct += _correct_by_shrinkage(signals, training.labels, held_out, power)
    return _SHRINKAGES[correct.argmax()]


def _correct_by_shrinkage(
    signals: Sequence[Array], labels: Array, held_out: Array, power: csp.Power
) -> Array:
    """Return how many held-out clips each shrinkage gets right, when fitted to the others."""
    q = min(_INNER_Q, signals[0].shape[1] // 2)
    training = ~held_out
    by_contrast = [
        [csp.spatial_filters(csp.shrink(a, s), csp.shrink(b, s), q)[0] for s in _SHRINKAGES]
        for a, b in csp.contrasts(list(compress(signals, training)), labels[training])
    ]
    by_shrinkage = np.array(by_contrast, np.float32).swapaxes(0, 1).copy()
    correct = []
    for filters in by_shrinkage:
        features = np.stack(
            [csp.extract_features(signal, filters, power=power) for signal in signals]
        )
        classifier = StandardisedClassifier("lda", features[training], labels[training], seed=0)
        scores = classifier.predict_proba(features[held_out], labels.max() + 1)
        correct.append((scores.argmax(axis=1) == labels[held_out]).sum())
    return np.array(correct)


@dataclass(frozen=True)
class HofParameters(TabularParameters):
    classifier: ClassifierChoice = "forest"
    size_px: int = setting(128, "The side that frames are shrunk to. 0 keeps them whole", 0, 128)
    spans: int = setting(10, "Equal spans of time, each with a histogram", 1, 100)

    def __post_init__(self) -> None:
        if 0 < self.size_px < _MIN_SIZE_PX:
            raise InputError(f"size_px must be 0, or at least {_MIN_SIZE_PX}, not {self.size_px}")


@register
class Hof(TabularMethod[HofParameters]):
    """Each span of time's share of the flow in each of eight directions."""

    name = "hof"
    summary = "A histogram of Farnebäck flow over time and direction"
    parameter_class = HofParameters

    @classmethod
    def inputs(cls, parameters: HofParameters, flow: Representation) -> Inputs:
        frames = Thumbnails.at(parameters.size_px) if parameters.size_px else GreyFrames()
        return {"directions": Directions(frames)}

    def fit_transform(self, training: TrainingSet) -> dict[str, Array]:
        key = (self.name, self.parameters.size_px, self.parameters.spans)
        return {"features": training.shared(key, lambda: self.transform(training.clips, {}))}

    def transform(self, clips: Sequence[Clip], state: Mapping[str, Array]) -> Array:
        return np.stack(
            [pool_over_time(clip.read("directions"), self.parameters.spans) for clip in clips]
        )
