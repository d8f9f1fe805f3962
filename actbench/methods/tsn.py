"""Temporal Segment Networks (Wang et al., 2016), on top of a stream's recipe."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from actbench.errors import lookup
from actbench.flow.encodings import Encoding, get_encoding
from actbench.methods.base import register
from actbench.methods.stream import StreamMethod
from actbench.nn.recipe import MOS_RECIPES, SPATIAL_RECIPES, TEMPORAL_RECIPES, FlowRecipe

_SEGMENTS = 3
_FLOWS = 5
_STREAM_RECIPES = {"rgb": SPATIAL_RECIPES, "xy": TEMPORAL_RECIPES, "mos": MOS_RECIPES}


@dataclass(frozen=True)
class TsnParameters(FlowRecipe):
    input: Annotated[
        Literal["rgb", "xy", "mos"], Field(description="RGB frames, or flow in that encoding")
    ] = "rgb"


@register
class Tsn(StreamMethod[TsnParameters]):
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
        values["segments"] = _SEGMENTS
        values["flows"] = _FLOWS
        if recipe == "tiny":  # from scratch, there are no statistics to freeze
            return values
        values["freeze_norm"] = True
        values["dropout"] = 0.8 if kind == "rgb" else 0.7
        if "gain" in values:
            values["gain"] = 3 / (2 * _FLOWS)
        return values

    @staticmethod
    def encoding(parameters: TsnParameters) -> Encoding | None:
        return None if parameters.input == "rgb" else get_encoding(parameters.input)
