"""The temporal half of a two-stream network (Simonyan and Zisserman, 2014)."""

from dataclasses import dataclass

from actbench.flow.encodings import XY
from actbench.methods.base import register
from actbench.methods.stream import BoundPx, StreamMethod
from actbench.nn.recipe import TEMPORAL_RECIPES, FlowRecipe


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
