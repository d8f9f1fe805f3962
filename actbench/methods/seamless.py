"""The Magnitude-Orientation Stream with an encoding of actbench's own, which has no seam."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from actbench._utils.records import added_later
from actbench.flow.encodings import LINEAR_UNDER_4_PX, Seamless
from actbench.methods.base import register
from actbench.methods.stream import BoundPx, StreamMethod
from actbench.nn.recipe import MOS_RECIPES, FlowRecipe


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
