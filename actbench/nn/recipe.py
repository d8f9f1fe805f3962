"""How a network is trained and tested: the settings, and then the named recipes of them."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from actbench._utils.records import added_later
from actbench.errors import InputError

# Crops are laid out on a frame of this shape, whatever the video's own.
LAYOUT_HEIGHT_PX = 256
LAYOUT_WIDTH_PX = 340
CROP_SIDES_PX = (256, 224, 192, 168)

Backbone = Annotated[str, Field(description="The name of a timm model, or cnn-m")]
Pretrained = Annotated[bool, Field(description="Start from the weights on huggingface.co")]
WeightsFile = Annotated[str, Field(description="A safetensors or torch file to start from instead")]
Epochs = Annotated[
    int, Field(ge=0, le=10_000, description="The most samples of each video, or 0 for no limit")
]
Scaling = Annotated[
    Literal["standard", "centred", "weighted"],
    Field(description="Standardise each channel, only centre it, or also weigh orientation less"),
]
InputKind = Annotated[
    Literal["rgb", "xy", "mos"], Field(description="RGB frames, or flow in that encoding")
]
FramePx = Annotated[
    int, Field(ge=32, le=512, description="The short side that frames are shrunk to")
]
Batch = Annotated[int, Field(ge=2, le=4096, description="Samples in a step, over all processes")]
TestSamples = Annotated[
    int, Field(ge=1, le=100, description="Evenly spaced starts in a test video")
]


@dataclass(frozen=True)
class TrainingRecipe:
    """The settings of training and testing. The defaults are the recipe `small`, for flow."""

    weights: WeightsFile = ""
    input_px: Annotated[
        int, Field(ge=32, le=512, description="The side of the network's input")
    ] = 96
    gain: Annotated[float, Field(ge=1e-3, le=100, description="Multiplies the scaled input")] = 1.0
    segments: Annotated[
        int, Field(ge=1, le=16, description="Views whose logits are averaged before the loss")
    ] = 1
    epochs: Epochs = 30
    steps: Annotated[
        int, Field(ge=0, le=10**7, description="The most optimiser steps, or 0 for no limit")
    ] = 0
    batch: Batch = 30
    balanced: Annotated[bool, Field(description="Draw classes uniformly, not videos")] = False
    optimiser: Annotated[
        Literal["adamw", "sgd"], Field(description="AdamW, or SGD with a momentum of 0.9")
    ] = "adamw"
    learning_rate: Annotated[
        float, Field(ge=1e-9, le=10, description="The highest rate of the schedule")
    ] = 0.0015
    head_rate: Annotated[
        float, Field(ge=0.01, le=1000, description="Multiplies the last layer's learning rate")
    ] = 1.0
    decay_every: Annotated[
        int, Field(ge=0, le=10**7, description="Steps between tenfold decays, or 0 for one cycle")
    ] = 0
    first_decay: Annotated[
        int, Field(ge=0, le=10**7, description="Steps before the first decay, or 0 for decay_every")
    ] = added_later(0)
    weight_decay: Annotated[
        float, Field(ge=0, le=10, description="The optimiser's weight decay")
    ] = 0.05
    dropout: Annotated[
        float, Field(ge=0, le=0.99, description="The dropout rate before the last layer")
    ] = 0.5
    freeze_norm: Annotated[
        bool, Field(description="Freeze every batch normalisation but the first")
    ] = False
    crops: Annotated[
        Literal["central", "corners"],
        Field(description="Crop near the middle, or at the corners and the centre"),
    ] = "central"
    smallest_crop_px: Annotated[
        int,
        Field(
            ge=min(CROP_SIDES_PX),
            le=max(CROP_SIDES_PX),
            description="The smallest side of a training crop, on a frame of 340x256",
        ),
    ] = 192
    test_crop_px: Annotated[
        int, Field(ge=64, le=LAYOUT_HEIGHT_PX, description="The side of a test crop, on that frame")
    ] = 224
    test_samples: TestSamples = 5
    precision: Annotated[
        Literal["auto", "float32", "bfloat16"],
        Field(description="The type to compute in. auto is the device's fastest"),
    ] = "auto"

    def __post_init__(self) -> None:
        if not self.epochs and not self.steps:
            raise InputError("epochs and steps cannot both be 0")
        if self.first_decay and not self.decay_every:
            raise InputError("first_decay needs decay_every")

    def step_count(self, videos: int) -> int:
        """Return the number of steps for that many training videos: the lower of the two limits."""
        limits = (math.ceil(self.epochs * videos / self.batch), self.steps)
        return min(limit for limit in limits if limit > 0)


@dataclass(frozen=True)
class Recipe(TrainingRecipe):
    """The settings of a network that is built on an image model."""

    backbone: Backbone = "resnet18.a1_in1k"
    pretrained: Pretrained = True
    hidden_dropout: Annotated[
        float, Field(ge=0, le=0.99, description="The dropout rate after the fc6 of VGG or CNN-M")
    ] = 0.5
    head_deviation: Annotated[
        float, Field(ge=0, le=1, description="Of the last layer's Gaussian start. 0 keeps timm's")
    ] = 0.0
    freeze_body: Annotated[bool, Field(description="Train the last layer alone")] = added_later(
        False
    )

    def without_weights(self) -> Self:
        """Return the recipe of the same network from scratch, which reads nothing pretrained."""
        return replace(self, pretrained=False, weights="")


@dataclass(frozen=True)
class FlowRecipe(Recipe):
    """The settings of a network whose input is stacked flow."""

    flows: Annotated[int, Field(ge=1, le=64, description="Consecutive flows in a view")] = 10
    frame_px: Annotated[
        int, Field(ge=0, le=512, description="The height that flow is shrunk to. 0 keeps it whole")
    ] = 128
    scaling: Scaling = "standard"
    subtract_mean_flow: Annotated[
        bool, Field(description="Take each flow's own mean off it, for the camera's motion")
    ] = added_later(False)

    @property
    def frame_shape(self) -> tuple[int, int]:
        """Return the height and width that flow is shrunk to."""
        return self.frame_px, round(self.frame_px * LAYOUT_WIDTH_PX / LAYOUT_HEIGHT_PX)


@dataclass(frozen=True)
class ClipRecipe(TrainingRecipe):
    """The settings of a network whose input is a run of RGB frames."""

    frame_px: FramePx = 128
    stride: Annotated[int, Field(ge=1, le=32, description="The step between a clip's frames")] = 1
    width: Annotated[
        float, Field(ge=0.01, le=2, description="Multiplies the paper's channels and units")
    ] = 1.0
    batch_norm: Annotated[bool, Field(description="Normalise after each convolution")] = False
    subtract_still: Annotated[
        bool, Field(description="Take each pixel's mean over the clip off it, to leave the motion")
    ] = False


Recipes = dict[str, dict[str, Any]]  # by name, the settings that differ from the defaults

TINY = {
    "backbone": "resnet10t",
    "pretrained": False,
    "input_px": 32,
    "epochs": 25,
    "batch": 16,
    "dropout": 0.2,
    "test_crop_px": 192,
}
_PAPER = {
    "backbone": "vgg16.tv_in1k",
    "input_px": 224,
    "epochs": 0,
    "batch": 256,
    "balanced": True,
    "optimiser": "sgd",
    "weight_decay": 0.0005,
    "hidden_dropout": 0.9,
    "head_deviation": 0.001,
    "crops": "corners",
    "test_samples": 25,
}
# VGG has no normalisation, and its first layer now sums 20 channels where it was made for 3.
_PAPER_FLOW = _PAPER | {"frame_px": 0, "gain": 3 / 20, "learning_rate": 0.005, "dropout": 0.8}

SPATIAL_RECIPES: Recipes = {
    "small": {
        # A few hundred videos are a few hundred scenes, so the network must stay near ImageNet's.
        "input_px": 224,
        "epochs": 6,
        "batch": 15,
        "learning_rate": 0.0003,
        "head_rate": 50,
        "freeze_norm": True,
        "smallest_crop_px": 224,
    },
    "paper": {
        **_PAPER,
        "steps": 10_000,
        "decay_every": 4_000,
        "smallest_crop_px": 168,
        "learning_rate": 0.001,
        "dropout": 0.9,
    },
    "tiny": TINY,
}
TEMPORAL_RECIPES: Recipes = {
    "small": {},
    "paper": _PAPER_FLOW | {"steps": 30_000, "decay_every": 10_000, "smallest_crop_px": 192},
    "tiny": TINY | {"frame_px": 48},
}
MOS_RECIPES: Recipes = {
    **TEMPORAL_RECIPES,
    "paper": _PAPER_FLOW | {"steps": 15_000, "decay_every": 5_000, "smallest_crop_px": 168},
}

# With no pretraining, a network would learn a few hundred scenes by heart. Motion it cannot.
SMALL_CLIPS: dict[str, Any] = {
    "frame_px": 64,
    "stride": 2,
    "width": 0.25,
    "batch_norm": True,
    "subtract_still": True,
    "batch": 16,
    "learning_rate": 0.001,
    "dropout": 0.3,
}
TINY_CLIPS = SMALL_CLIPS | {
    "input_px": 32,
    "width": 0.1,
    "stride": 1,
    "dropout": 0.1,
    "test_samples": 2,
}
