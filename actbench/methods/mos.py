"""The Magnitude-Orientation Stream (Caetano, de Melo, dos Santos and Schwartz, 2017)."""

from dataclasses import dataclass

from actbench.flow.encodings import MagnitudeOrientation
from actbench.methods.flow_stream import FlowStream
from actbench.methods.registry import register
from actbench.streams.recipe import Recipe


@dataclass(frozen=True)
class MosParameters(Recipe):
    bound_px: float = MagnitudeOrientation.bound_px
    threshold: int = MagnitudeOrientation.threshold


@register
class Mos(FlowStream[MosParameters]):
    name = "mos"
    version = 1
    summary = "A network on the magnitude and orientation of stacked flow"
    parameter_class = MosParameters

    @staticmethod
    def encoding(parameters: MosParameters) -> MagnitudeOrientation:
        return MagnitudeOrientation(parameters.bound_px, parameters.threshold)
