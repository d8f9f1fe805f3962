"""Common Spatial Patterns over pixels, as in the CSP paper (2020)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal

import numpy as np

from actbench._utils.arrays import Array, nearest_indices
from actbench.errors import InputError, check_ranges
from actbench.features import csp
from actbench.features.classifiers import Classifier, Kind, group_folds, has_enough
from actbench.methods.base import Clip, Panel, TrainingSet
from actbench.methods.registry import register
from actbench.methods.tabular import TabularMethod, TabularParameters
from actbench.representations.base import Representation
from actbench.representations.thumbnails import Thumbnails

_MAX_Q = 20
_RANGES = {
    "q": (1, _MAX_Q),
    "size_px": (4, 128),
    "grid": (1, 32),
    "pixels": (2, 4096),
    "frames": (0, 1000),
}
_SHRINKAGES = (0.5, 0.9, 0.1)  # the first wins a tie
_INNER_Q, _PATTERNS_SHOWN = 5, 3


@dataclass(frozen=True)
class CspParameters(TabularParameters):
    classifier: Kind = "lda"
    q: int = 5
    features: Literal["var", "more"] = "var"
    size_px: int = 25
    grid: int = 4
    pixels: int = 400
    frames: int = 40  # 0 keeps each clip's own
    scaling: Literal["energy", "none"] = "energy"
    shrinkage: float | Literal["auto"] = "auto"

    def __post_init__(self) -> None:
        check_ranges(self, _RANGES | ({} if self.shrinkage == "auto" else {"shrinkage": (0, 1)}))
        cells, room = self.grid**2, (self.size_px // self.grid) ** 2
        if self.pixels % cells or self.pixels > cells * room:
            raise InputError(
                f"with grid={self.grid} and size_px={self.size_px}, pixels must be a multiple of"
                f" {cells} and at most {cells * room}, not {self.pixels}"
            )
        if 2 * self.q > self.pixels or self.frames == 1:
            raise InputError("q can be half of pixels at most, and frames cannot be 1")


def _inner_hits(signals: Sequence[Array], labels: Array, held: Array) -> Array:
    """How many of the held clips each shrinkage gets right, when fitted to the others."""
    q = min(_INNER_Q, signals[0].shape[1] // 2)
    found = [
        [csp.spatial_filters(csp.shrunk(a, s), csp.shrunk(b, s), q)[0] for s in _SHRINKAGES]
        for a, b in csp.contrasts(list(compress(signals, ~held)), labels[~held])
    ]
    hits = []
    for filters in np.array(found, np.float32).swapaxes(0, 1).copy():
        features = np.stack([csp.describe(signal, filters, more=False) for signal in signals])
        classifier = Classifier("lda", features[~held], labels[~held], seed=0)
        scores = classifier.probabilities(features[held], labels.max() + 1)
        hits.append((scores.argmax(axis=1) == labels[held]).sum())
    return np.array(hits)


def _choose_shrinkage(signals: Sequence[Array], training: TrainingSet, seed: int) -> float:
    hits = np.zeros(len(_SHRINKAGES))
    for held in group_folds(training.groups, seed):
        if has_enough(training.labels[~held]):
            hits += _inner_hits(signals, training.labels, held)
    return _SHRINKAGES[hits.argmax()]


@register
class Csp(TabularMethod[CspParameters]):
    name = "csp"
    version = 1
    summary = "Common Spatial Patterns, with each pixel of a tiny frame as a channel"
    parameter_class = CspParameters

    @classmethod
    def inputs(cls, parameters: CspParameters, flow: Representation) -> dict[str, Representation]:
        return {"thumbnails": Thumbnails.at(parameters.size_px)}

    def _frames(self, clip: Clip) -> Array:
        """Repeated or dropped, never blended: that would smooth short clips more than long ones."""
        frames = clip.read("thumbnails")
        return frames[nearest_indices(len(frames), self.parameters.frames or len(frames))]

    def _signal(self, frames: Array, pixels: Array) -> Array:
        chosen = frames.reshape(len(frames), -1)[:, pixels]
        return csp.centred(chosen, self.parameters.scaling == "energy")

    def _fit_filters(self, training: TrainingSet) -> tuple[dict[str, Array], list[Array]]:
        p, clips = self.parameters, [self._frames(clip) for clip in training.clips]
        variances = np.asarray(sum(frames.var(axis=0) for frames in clips)) / len(clips)
        pixels = csp.select_pixels(variances, p.grid, p.pixels)
        signals = [self._signal(frames, pixels) for frames in clips]
        share = p.shrinkage
        if share == "auto":
            share = _choose_shrinkage(signals, training, self.context.seed)
        found = [
            csp.spatial_filters(csp.shrunk(a, share), csp.shrunk(b, share), _MAX_Q)
            for a, b in csp.contrasts(signals, training.labels)
        ]
        filters, patterns = np.array(found, np.float32).swapaxes(0, 1)
        learnt = {"variances": variances, "pixels": pixels, "shrinkage": np.array(share)}
        return learnt | {"filters": filters, "patterns": patterns}, signals

    def _describe(self, signals: Sequence[Array], filters: Array) -> Array:
        more = self.parameters.features == "more"
        return np.stack([csp.describe(signal, filters, more) for signal in signals])

    def learn(self, training: TrainingSet) -> dict[str, Array]:
        any_classifier = replace(self.parameters, classifier="lda")
        any_features = replace(any_classifier, q=1, features="var")
        learnt, signals = training.shared(
            ("filters", any_features), lambda: self._fit_filters(training)
        )
        kept = {k: learnt[k][:, :, : self.parameters.q].copy() for k in ("filters", "patterns")}
        features = training.shared(any_classifier, lambda: self._describe(signals, kept["filters"]))
        return learnt | kept | {"features": features}

    def features(self, clips: Sequence[Clip], learnt: Mapping[str, Array]) -> Array:
        signals = [self._signal(self._frames(clip), learnt["pixels"]) for clip in clips]
        return self._describe(signals, learnt["filters"])

    @classmethod
    def panels(cls, state: Mapping[str, Array], classes: Sequence[str]) -> list[Panel]:
        variances, pixels, patterns = state["variances"], state["pixels"], state["patterns"]

        def on_frame(values: Array) -> Array:
            frame = np.full(variances.shape, np.nan)
            frame.flat[pixels] = values
            return frame

        names = [classes[label] for label in np.unique(state["labels"])]
        ends = patterns[0, :, :_PATTERNS_SHOWN] if len(names) == 2 else patterns[:, 0, :1]
        return [
            Panel("variance over time", variances),
            Panel(f"the {len(pixels)} selected pixels", on_frame(variances.flat[pixels])),
            *(
                Panel(f"{name}: pattern {number}", on_frame(pattern), signed=True)
                for name, end in zip(names, ends, strict=True)
                for number, pattern in enumerate(end, 1)
            ),
        ]
