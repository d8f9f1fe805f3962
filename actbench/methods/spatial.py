"""The spatial half of a two-stream network (Simonyan and Zisserman, 2014)."""

from actbench.methods.base import register
from actbench.methods.stream import StreamMethod
from actbench.nn.recipe import SPATIAL_RECIPES, Recipe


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
