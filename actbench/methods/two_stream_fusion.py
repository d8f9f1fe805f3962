"""Convolutional two-stream fusion (Feichtenhofer, Pinz and Zisserman, 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from actbench._utils.arrays import Bytes, nearest_indices
from actbench._utils.records import key_values
from actbench.methods.base import Clip, TrainingSet, register
from actbench.methods.spatial import Spatial
from actbench.methods.temporal import Temporal, TemporalParameters
from actbench.methods.trained import TrainedNetwork, flows_of, for_stage, frames_of
from actbench.nn.recipe import SPATIAL_RECIPES, TEMPORAL_RECIPES, TINY, Recipe, Recipes
from actbench.nn.sampling import Crop, FrameSequence, ViewSampler
from actbench.representations.base import Representation

if TYPE_CHECKING:  # it imports torch
    from actbench.nn.network import VideoClassifier

_STRIDES = (5, 15)  # between snippets, in frames
_SHARED = ("backbone", "pretrained", "weights", "input_px", "precision")

_RECIPES: Recipes = {
    "small": {"epochs": 3, "batch": 15, "learning_rate": 1e-5, "head_rate": 100, "test_samples": 2},
    "paper": SPATIAL_RECIPES["paper"]
    | {"streams": "paper", "snippets": 5, "batch": 96, "dropout": 0.85, "test_samples": 20}
    | {"steps": 0, "epochs": 16, "decay_every": 0},
    "tiny": TINY
    | {"streams": "tiny", "epochs": 2, "learning_rate": 1e-5, "head_rate": 100, "test_samples": 1},
}


@dataclass(frozen=True)
class FusionParameters(Recipe):
    """The settings of the fusion's training. The streams take its backbone and input_px."""

    streams: Annotated[
        Literal["small", "paper", "tiny"],
        Field(description="The recipe by which the two streams are trained first"),
    ] = "small"
    snippets: Annotated[int, Field(ge=1, le=16, description="Moments in a view")] = 3

    def stream_recipes(self) -> tuple[Recipe, TemporalParameters]:
        shared = {name: getattr(self, name) for name in _SHARED}
        spatial = Recipe(**SPATIAL_RECIPES[self.streams] | shared)
        return spatial, TemporalParameters(**TEMPORAL_RECIPES[self.streams] | shared)

    @property
    def key_overrides(self) -> dict[str, Any]:
        return {"stream_recipes": list(map(key_values, self.stream_recipes()))}


@dataclass(frozen=True)
class SnippetSampler(ViewSampler):
    """Cuts `snippets` stacks of flow, each after the RGB frame from its middle, cropped alike."""

    snippets: int

    @property
    def view_shape(self) -> tuple[int, int, int, int]:
        return self.snippets, 3 + 2 * self.length, self.recipe.input_px, self.recipe.input_px

    def _snippets(self, clip: FrameSequence, starts: Sequence[int], crop: Crop) -> Bytes:
        assert clip.companion
        rgb = ViewSampler(self.recipe, encoding=None, length=1)
        snippets = []
        for start in starts:
            middle = min(start + self.length // 2, clip.length)
            frame = rgb.view(clip.companion, middle, crop)[0]
            snippets.append(np.concatenate([frame, *self.view(clip, start, crop)]))
        return np.stack(snippets)

    def _span(self, clip: FrameSequence, stride: int) -> int:
        """Return the frames from the first snippet to the last. A short clip has them closer."""
        return min(stride * (self.snippets - 1), self.start_count(clip) - 1)

    def _starts(self, first: int, span: int) -> list[int]:
        return [first + round(offset) for offset in np.linspace(0, span, self.snippets)]

    def training_views(self, clip: FrameSequence, rng: np.random.Generator) -> Bytes:
        crop = self.random_crop(rng)
        span = self._span(clip, int(rng.integers(*_STRIDES, endpoint=True)))
        firsts = rng.integers(self.start_count(clip) - span, size=self.recipe.segments).tolist()
        return np.stack([self._snippets(clip, self._starts(each, span), crop) for each in firsts])

    def test_views(self, clip: FrameSequence, sample: int) -> Bytes:
        span = self._span(clip, sum(_STRIDES) // 2)
        first = nearest_indices(self.start_count(clip) - span, self.recipe.test_samples)[sample]
        starts = self._starts(int(first), span)
        return np.stack([self._snippets(clip, starts, crop) for crop in self.test_crops()])


@register
class TwoStreamFusion(TrainedNetwork[FusionParameters]):
    name = "two-stream-fusion"
    version = 1
    summary = "Two trained streams, joined at their last maps by a 3D convolution"
    parameter_class = FusionParameters
    recipes = _RECIPES

    @classmethod
    def inputs(
        cls, parameters: FusionParameters, flow: Representation
    ) -> dict[str, Representation]:
        spatial, temporal = parameters.stream_recipes()
        return Spatial.inputs(spatial, flow) | Temporal.inputs(temporal, flow)

    def _streams(self) -> tuple[Spatial, Temporal]:
        spatial, temporal = self.parameters.stream_recipes()
        context = self.context
        return Spatial(spatial, for_stage(context, 1)), Temporal(temporal, for_stage(context, 2))

    def fit(self, training: TrainingSet) -> None:
        self._trained_streams = self._streams()
        for stream in self._trained_streams:
            stream.fit(training)
        self._start_model(training.class_count, with_weights=True)
        self._train(training)

    def _make_model(
        self, class_count: int, device: str, *, with_weights: bool
    ) -> "VideoClassifier":
        from actbench.nn.architectures.fused_streams import FusedStreams

        streams: list[Any]
        if with_weights:
            streams = [stream.model for stream in self._trained_streams]
        else:
            streams = [
                stream._make_model(class_count, device, with_weights=False)
                for stream in self._streams()
            ]
        spatial, temporal = streams
        return FusedStreams(spatial, temporal, self.parameters, self.parameters.snippets, device)

    def _make_sampler(self) -> ViewSampler:
        _, temporal = self.parameters.stream_recipes()
        encoding = Temporal.encoding(temporal)
        return SnippetSampler(self.parameters, encoding, temporal.flows, self.parameters.snippets)

    def _frame_sequences(self, clips: Sequence[Clip]) -> list[FrameSequence]:
        return [replace(flows_of(clip), companion=frames_of(clip)) for clip in clips]
