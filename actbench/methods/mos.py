"""The Magnitude-Orientation Stream (Caetano, de Melo, dos Santos and Schwartz, 2017)."""

from dataclasses import dataclass

from actbench.flow.encodings import MagnitudeOrientation
from actbench.methods.registry import register
from actbench.methods.stream import StreamMethod
from actbench.nn.recipe import MOS_RECIPES, FlowRecipe


@dataclass(frozen=True)
class MosParameters(FlowRecipe):
    bound_px: float = MagnitudeOrientation.bound_px
    threshold: int = MagnitudeOrientation.threshold


@register
class Mos(StreamMethod[MosParameters]):
    name = "mos"
    version = 1
    summary = "A network on the magnitude and orientation of stacked flow"
    parameter_class = MosParameters
    recipes = MOS_RECIPES

    @staticmethod
    def encoding(parameters: MosParameters) -> MagnitudeOrientation:
        return MagnitudeOrientation(parameters.bound_px, parameters.threshold)
