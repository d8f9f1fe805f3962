"""The factorised spatio-temporal convolutional network (Sun et al., 2015)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from actbench._utils.arrays import Array
from actbench.methods.base import register
from actbench.methods.trained import TrainedNetwork
from actbench.nn.recipe import TINY, FramePx, Recipe, Recipes
from actbench.nn.sampling import ClipSampler, FrameSequence, ViewSampler
from actbench.representations.base import Representation
from actbench.representations.frames import Rgb

if TYPE_CHECKING:  # it imports torch
    from actbench.nn.network import VideoClassifier

DIFFERENCES = 5

_RECIPES: Recipes = {
    "small": {"input_px": 64, "epochs": 10, "batch": 16, "learning_rate": 0.0007},
    "paper": {
        "backbone": "vgg16.tv_in1k",
        "input_px": 204,
        "frame_px": 256,
        "stride": 5,
        "gap": 9,
        "hidden": 2048,
        "batch": 32,
        "epochs": 100,
        "optimiser": "sgd",
        "learning_rate": 0.001,
        "weight_decay": 0.0005,
        "crops": "corners",
    },
    "tiny": TINY | {"frame_px": 64, "stride": 1, "gap": 2, "hidden": 64, "test_samples": 2},
}


@dataclass(frozen=True)
class FstcnParameters(Recipe):
    frame_px: FramePx = 128
    stride: Annotated[int, Field(ge=1, le=32, description="Frames between two differences")] = 4
    gap: Annotated[int, Field(ge=1, le=32, description="Frames that a difference spans")] = 3
    hidden: Annotated[int, Field(ge=1, le=8192, description="Units at each branch's end")] = 256


@dataclass(frozen=True)
class DifferenceSampler(ClipSampler):
    """Cuts frames that are `stride` apart, and then the frame `gap` after each of them."""

    gap: int

    def _offsets(self, clip: FrameSequence) -> Array:
        earlier = self.stride * np.arange(self.length // 2)
        offsets = np.concatenate([earlier, earlier + self.gap])
        # A short clip is covered in smaller steps.
        return np.asarray(offsets * min(clip.length - 1, offsets[-1]) // offsets[-1])


@register
class Fstcn(TrainedNetwork[FstcnParameters]):
    name = "fstcn"
    version = 1
    summary = "2D convolutions on a frame and 5 differences, and then convolutions over time"
    parameter_class = FstcnParameters
    recipes = _RECIPES

    @classmethod
    def inputs(cls, parameters: FstcnParameters, flow: Representation) -> dict[str, Representation]:
        return {"rgb": Rgb.at(parameters.frame_px)}

    def _make_sampler(self) -> ViewSampler:
        recipe = self.parameters
        return DifferenceSampler(recipe, None, 2 * DIFFERENCES, recipe.stride, recipe.gap)

    def _make_model(
        self, class_count: int, device: str, *, with_weights: bool
    ) -> "VideoClassifier":
        from actbench.nn.architectures.fstcn import FactorisedNetwork

        recipe = self.parameters if with_weights else self.parameters.without_weights()
        return FactorisedNetwork(recipe, DIFFERENCES, recipe.hidden, class_count, device)
