"""Slow fusion, the best network of Karpathy et al. (2014)."""

from typing import TYPE_CHECKING

from actbench.methods.base import register
from actbench.methods.clip_method import ClipMethod
from actbench.nn.recipe import SMALL_CLIPS, TINY_CLIPS, ClipRecipe, Recipes

if TYPE_CHECKING:  # it imports torch
    from actbench.nn.network import VideoClassifier

_RECIPES: Recipes = {
    "small": SMALL_CLIPS | {"input_px": 56, "width": 1 / 3, "epochs": 40},
    "paper": {
        "input_px": 170,
        "frame_px": 200,
        "batch": 32,
        "optimiser": "sgd",
        "learning_rate": 0.001,
        "weight_decay": 0.0005,
        "epochs": 100,
        "test_samples": 20,
    },
    "tiny": TINY_CLIPS,
}


@register
class SlowFusion(ClipMethod[ClipRecipe]):
    name = "slow-fusion"
    version = 1
    summary = "A 3D network that joins 10 frames step by step"
    parameter_class = ClipRecipe
    recipes = _RECIPES
    frames = 10

    def _make_model(
        self, class_count: int, device: str, *, with_weights: bool
    ) -> "VideoClassifier":
        from actbench._utils.torch_utils import load_weights
        from actbench.nn.architectures.slow_fusion import SlowFusionNetwork

        model = SlowFusionNetwork(self.parameters, self.frames, class_count, device)
        if with_weights and self.parameters.weights:
            load_weights(model, self.parameters.weights, self.name, new="head.")
        return model
