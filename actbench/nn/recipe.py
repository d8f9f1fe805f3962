"""How a stream is trained and tested."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from actbench.errors import InputError, check_ranges

# Crops are laid out on a frame of this shape, whatever the video's own.
LAYOUT_HEIGHT_PX, LAYOUT_WIDTH_PX = 256, 340
CROP_SIDES_PX = (256, 224, 192, 168)

_RANGES = {
    "input_px": (32, 512),
    "frame_px": (0, 512),
    "flows": (1, 64),
    "segments": (1, 16),
    "epochs": (0, 10_000),
    "steps": (0, 10**7),
    "batch": (2, 4096),
    "learning_rate": (1e-9, 10),
    "head_rate": (0.01, 1000),
    "decay_every": (0, 10**7),
    "weight_decay": (0, 10),
    "dropout": (0, 0.99),
    "hidden_dropout": (0, 0.99),
    "head_deviation": (0, 1),
    "gain": (1e-3, 100),
    "smallest_crop_px": (CROP_SIDES_PX[-1], CROP_SIDES_PX[0]),
    "test_crop_px": (64, LAYOUT_HEIGHT_PX),
    "test_samples": (1, 100),
}


@dataclass(frozen=True)
class Recipe:
    """docs/training.md explains each field. The defaults are `small`, for flow."""

    backbone: str = "resnet18.a1_in1k"
    pretrained: bool = True
    weights: str = ""
    input_px: int = 96
    gain: float = 1.0
    segments: int = 1
    epochs: int = 30
    steps: int = 0
    batch: int = 30
    balanced: bool = False
    optimiser: Literal["adamw", "sgd"] = "adamw"
    learning_rate: float = 0.0015
    head_rate: float = 1.0
    decay_every: int = 0
    weight_decay: float = 0.05
    dropout: float = 0.5
    hidden_dropout: float = 0.5
    head_deviation: float = 0.0
    freeze_norm: bool = False
    crops: Literal["central", "corners"] = "central"
    smallest_crop_px: int = 192
    test_crop_px: int = 224
    test_samples: int = 5
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    def __post_init__(self) -> None:
        check_ranges(self, _RANGES)
        if not self.epochs and not self.steps:
            raise InputError("epochs and steps cannot both be 0")

    def step_count(self, videos: int) -> int:
        limits = (math.ceil(self.epochs * videos / self.batch), self.steps)
        return min(filter(None, limits))


@dataclass(frozen=True)
class FlowRecipe(Recipe):
    flows: int = 10
    frame_px: int = 128
    scaling: Literal["standard", "centred", "weighted"] = "standard"

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.frame_px, round(self.frame_px * LAYOUT_WIDTH_PX / LAYOUT_HEIGHT_PX)


Recipes = dict[str, dict[str, Any]]

_TINY = {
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


def _schedule(decay_every: int, steps: int, smallest_crop_px: int) -> dict[str, Any]:
    return {"decay_every": decay_every, "steps": steps, "smallest_crop_px": smallest_crop_px}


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
    "paper": _PAPER | _schedule(4_000, 10_000, 168) | {"learning_rate": 0.001, "dropout": 0.9},
    "tiny": _TINY,
}
TEMPORAL_RECIPES: Recipes = {
    "small": {},
    "paper": _PAPER_FLOW | _schedule(10_000, 30_000, 192),
    "tiny": _TINY | {"frame_px": 48},
}
MOS_RECIPES: Recipes = TEMPORAL_RECIPES | {"paper": _PAPER_FLOW | _schedule(5_000, 15_000, 168)}
