"""The temporal half of a two-stream network (Simonyan and Zisserman, 2014)."""

from dataclasses import dataclass

from actbench.flow.encodings import XY
from actbench.methods.flow_stream import FlowStream
from actbench.methods.registry import register
from actbench.streams.recipe import Recipe


@dataclass(frozen=True)
class TemporalParameters(Recipe):
    bound_px: float = XY.bound_px


@register
class Temporal(FlowStream[TemporalParameters]):
    name = "temporal"
    version = 1
    summary = "A network on the x and y of stacked flow"
    parameter_class = TemporalParameters

    @staticmethod
    def encoding(parameters: TemporalParameters) -> XY:
        return XY(parameters.bound_px)
