"""Image networks on one RGB frame, or on stacked flow.

`spatial` and `temporal` are the halves of a two-stream network (Simonyan and Zisserman, 2014), and
`tsn` trains a stream on several segments at once (Wang et al., 2016).
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import numpy as np
from pydantic import Field

from actbench._utils.arrays import Array
from actbench.errors import lookup
from actbench.flow.encodings import XY, Encoding, MagnitudeOrientation, get_encoding
from actbench.methods.base import register
from actbench.methods.trained import TrainedNetwork
from actbench.nn.recipe import (
    MOS_RECIPES,
    SPATIAL_RECIPES,
    TEMPORAL_RECIPES,
    FlowRecipe,
    InputKind,
    Recipe,
)
from actbench.nn.sampling import FrameSequence, ViewSampler
from actbench.representations.base import Representation
from actbench.representations.flow import Encoded, Shrunk
from actbench.representations.frames import Rgb

if TYPE_CHECKING:  # torch takes seconds to import, and most commands do not need it
    from actbench.nn.network import StackedFrameClassifier, VideoClassifier


R = TypeVar("R", bound=Recipe)
S = TypeVar("S", bound="StackedFrameClassifier")

_IMAGENET_STD = 0.226 * 255
_ORIENTATION_WEIGHT = 0.25  # it is noise wherever little moves

_TSN_SEGMENTS = 3
_TSN_FLOWS = 5
_STREAM_RECIPES = {"rgb": SPATIAL_RECIPES, "xy": TEMPORAL_RECIPES, "mos": MOS_RECIPES}

BoundPx = Annotated[
    float, Field(gt=0, allow_inf_nan=False, description="Flow is clipped to this many pixels")
]


class StreamMethod(TrainedNetwork[R]):
    """An image network trained on RGB frames or on stacked flow. A subclass gives `encoding`."""

    @staticmethod
    @abstractmethod
    def encoding(parameters: R) -> Encoding | None:
        """Return how the network's flow is encoded, or None if its input is RGB."""

    @classmethod
    def inputs(cls, parameters: R, flow: Representation) -> dict[str, Representation]:
        encoding = cls.encoding(parameters)
        if encoding is None:
            return {"rgb": Rgb()}
        assert isinstance(parameters, FlowRecipe)
        source = Shrunk(flow, *parameters.frame_shape) if parameters.frame_px else flow
        return {"flow": Encoded(source, encoding)}

    def _make_sampler(self) -> ViewSampler:
        recipe = self.parameters
        encoding = self.encoding(recipe)
        if encoding is None:
            return ViewSampler(recipe, encoding=None, length=1)
        assert isinstance(recipe, FlowRecipe)
        return ViewSampler(recipe, encoding, length=recipe.flows)

    def _make_model(
        self, class_count: int, device: str, *, with_weights: bool
    ) -> "VideoClassifier":
        from actbench.nn.network import StackedFrameClassifier

        return self._make_stream(StackedFrameClassifier, class_count, device, with_weights)

    def _make_stream(self, kind: type[S], class_count: int, device: str, with_weights: bool) -> S:
        """Return a classifier of that kind on the recipe's backbone."""
        from actbench.nn.backbone import make_backbone

        recipe = self.parameters if with_weights else self.parameters.without_weights()
        sampler = self._make_sampler()
        channels = sampler.length * sampler.channels
        backbone = make_backbone(recipe, channels, class_count)
        return kind(backbone, recipe, channels, device)

    def _flow_normalisation(self, clips: Sequence[FrameSequence]) -> tuple[Array, Array]:
        recipe = self.parameters
        assert isinstance(recipe, FlowRecipe)
        if recipe.scaling == "centred":
            channels = self._sampler.channels
            return np.full(channels, 128.0), np.full(channels, _IMAGENET_STD)
        mean, std = super()._flow_normalisation(clips)
        has_orientation = isinstance(self._sampler.encoding, MagnitudeOrientation)
        if recipe.scaling == "weighted" and has_orientation:
            std[1] /= _ORIENTATION_WEIGHT
        return mean, std


@register
class Spatial(StreamMethod[Recipe]):
    name = "spatial"
    version = 1
    summary = "A network on single RGB frames"
    parameter_class = Recipe
    recipes = SPATIAL_RECIPES

    @staticmethod
    def encoding(parameters: Recipe) -> None:
        return None


@dataclass(frozen=True)
class TemporalParameters(FlowRecipe):
    bound_px: BoundPx = XY.bound_px


@register
class Temporal(StreamMethod[TemporalParameters]):
    name = "temporal"
    version = 1
    summary = "A network on the x and y of stacked flow"
    parameter_class = TemporalParameters
    recipes = TEMPORAL_RECIPES

    @staticmethod
    def encoding(parameters: TemporalParameters) -> XY:
        return XY(parameters.bound_px)


@dataclass(frozen=True)
class TsnParameters(FlowRecipe):
    input: InputKind = "rgb"


@register
class Tsn(StreamMethod[TsnParameters]):
    """Temporal Segment Networks, on top of a stream's recipe."""

    name = "tsn"
    version = 1
    summary = "A network trained on 3 segments at once. Its input is rgb, xy or mos"
    parameter_class = TsnParameters
    recipes = SPATIAL_RECIPES

    @classmethod
    def recipe_values(cls, recipe: str, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the recipe of the stream that has the same input, with TSN's changes."""
        kind = settings.get("input", "rgb")
        values = dict(lookup(_STREAM_RECIPES, kind, "tsn input")[recipe])
        values["segments"] = _TSN_SEGMENTS
        values["flows"] = _TSN_FLOWS
        if recipe == "tiny":  # from scratch, there are no statistics to freeze
            return values
        values["freeze_norm"] = True
        values["dropout"] = 0.8 if kind == "rgb" else 0.7
        if "gain" in values:
            values["gain"] = 3 / (2 * _TSN_FLOWS)
        return values

    @staticmethod
    def encoding(parameters: TsnParameters) -> Encoding | None:
        return None if parameters.input == "rgb" else get_encoding(parameters.input)
