"""The Magnitude-Orientation Stream (Caetano, de Melo, dos Santos and Schwartz, 2017)."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from actbench.flow.encodings import MagnitudeOrientation
from actbench.methods.registry import register
from actbench.methods.stream import BoundPx, StreamMethod
from actbench.nn.recipe import MOS_RECIPES, FlowRecipe


@dataclass(frozen=True)
class MosParameters(FlowRecipe):
    bound_px: BoundPx = MagnitudeOrientation.bound_px
    threshold: Annotated[
        int, Field(ge=0, le=255, description="The magnitude byte under which orientation is 0")
    ] = MagnitudeOrientation.threshold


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
