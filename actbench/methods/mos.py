"""The Magnitude-Orientation Stream (Caetano, de Melo, dos Santos and Schwartz, 2017).

`mos` has the paper's encoding of flow. `seamless` has actbench's own, whose angles have no seam.
"""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from actbench._utils.records import added_later
from actbench.flow.encodings import (
    LINEAR_UNDER_4_PX,
    MASKED_UNDER_1_PX,
    BackToXY,
    Encoding,
    MagnitudeOrientation,
    Masked,
    Seamless,
)
from actbench.methods.base import register
from actbench.methods.streams import BoundPx, StreamMethod
from actbench.nn.recipe import MOS_RECIPES, FlowRecipe, Scaling


@dataclass(frozen=True)
class MosParameters(FlowRecipe):
    scaling: Scaling = "weighted"
    bound_px: BoundPx = MagnitudeOrientation.bound_px
    threshold: Annotated[
        int, Field(ge=0, le=255, description="The magnitude byte under which orientation is 0")
    ] = MASKED_UNDER_1_PX.threshold
    masked: Annotated[
        Masked, Field(description="What that 0 is: the byte, which means -180°, or the angle")
    ] = added_later("byte0", default=MASKED_UNDER_1_PX.masked)
    back_to_xy: Annotated[
        bool, Field(description="A control: turn the bytes back into x and y for the network")
    ] = added_later(False)


@register
class Mos(StreamMethod[MosParameters]):
    name = "mos"
    version = 1
    summary = "A network on the magnitude and orientation of stacked flow"
    parameter_class = MosParameters
    recipes = MOS_RECIPES

    @staticmethod
    def encoding(parameters: MosParameters) -> Encoding:
        polar = MagnitudeOrientation(parameters.bound_px, parameters.threshold, parameters.masked)
        return BackToXY(polar) if parameters.back_to_xy else polar


@dataclass(frozen=True)
class SeamlessParameters(FlowRecipe):
    bound_px: BoundPx = Seamless.bound_px
    linear_px: Annotated[
        float,
        Field(ge=0.01, le=1000, description="The magnitude is linear under this, and then a log"),
    ] = added_later(0.5, default=LINEAR_UNDER_4_PX.linear_px)
    magnitude_channel: Annotated[
        bool, Field(description="Give the magnitude a third channel of its own")
    ] = added_later(True, default=LINEAR_UNDER_4_PX.magnitude_channel)


@register
class SeamlessStream(StreamMethod[SeamlessParameters]):
    name = "seamless"
    version = 1
    summary = "A network on flow's magnitude and orientation, with no mask and no seam"
    parameter_class = SeamlessParameters
    recipes = MOS_RECIPES

    @staticmethod
    def encoding(parameters: SeamlessParameters) -> Seamless:
        return Seamless(parameters.bound_px, parameters.linear_px, parameters.magnitude_channel)
