"""How a stream is trained and tested."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from actbench.errors import InputError

# Crops are laid out on a frame of this shape, whatever the video's own.
LAYOUT_HEIGHT_PX, LAYOUT_WIDTH_PX = 256, 340

_RANGES = {
    "input_px": (32, 512),
    "frame_px": (32, 512),
    "flows": (1, 64),
    "epochs": (1, 10_000),
    "batch": (2, 1024),
    "learning_rate": (1e-9, 10),
    "weight_decay": (0, 10),
    "dropout": (0, 0.99),
    "test_samples": (1, 100),
}


@dataclass(frozen=True)
class Recipe:
    """The defaults are the recipe `small`."""

    backbone: str = "resnet18.a1_in1k"
    pretrained: bool = True
    input_px: int = 96
    frame_px: int = 128  # the height at which flow is cached, to be cropped from
    flows: int = 10
    epochs: int = 30
    batch: int = 30
    learning_rate: float = 0.0015  # the peak of one cycle
    weight_decay: float = 0.05
    dropout: float = 0.5
    test_samples: int = 5

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {getattr(self, name)}")

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.frame_px, round(self.frame_px * LAYOUT_WIDTH_PX / LAYOUT_HEIGHT_PX)


RECIPES: Mapping[str, Mapping[str, Any]] = {
    "small": {},
    "tiny": {
        "backbone": "resnet10t",
        "pretrained": False,
        "input_px": 32,
        "frame_px": 48,
        "epochs": 25,
        "batch": 16,
        "dropout": 0.2,
    },
}
