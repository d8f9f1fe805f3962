"""A backbone with its input's scaling, on a device and in a precision."""

from contextlib import AbstractContextManager, nullcontext
from typing import Self

import numpy as np
import torch
from torch import nn

from actbench._utils.arrays import Array
from actbench.nn.recipe import Recipe

# Off CUDA, running out of memory cannot be caught, so a pass holds about 3 GB of VGG-16.
_PIXELS_PER_PASS = 32 * 224**2


def choose_precision(choice: str, device: str) -> str:
    if choice != "auto":
        return choice
    if device.startswith("cuda"):
        return "bfloat16" if torch.cuda.get_device_capability(device)[0] >= 8 else "float16"
    # Elsewhere bfloat16 is emulated, and slower.
    return "bfloat16" if device == "cpu" and torch.cpu._is_avx512_bf16_supported() else "float32"


def in_precision(precision: str, device: str) -> AbstractContextManager[object]:
    if precision == "float32":
        return nullcontext()
    return torch.autocast(device.partition(":")[0], getattr(torch, precision))


class Stream(nn.Module):
    mean: torch.Tensor
    factor: torch.Tensor

    def __init__(self, backbone: nn.Module, recipe: Recipe, channels: int, device: str) -> None:
        super().__init__()
        self.backbone, self.recipe, self.device = backbone, recipe, torch.device(device)
        self.precision = choose_precision(recipe.precision, device)
        self.micro_batch_size = (
            512 if self.device.type == "cuda" else _PIXELS_PER_PASS // recipe.input_px**2
        )
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("factor", torch.ones(channels, 1, 1))
        self._layout = torch.contiguous_format if device == "mps" else torch.channels_last
        self.to(device, memory_format=self._layout)  # type: ignore[call-overload]

    def set_scaling(self, mean: Array, deviation: Array) -> None:
        """From the statistics of one item's channels."""
        for buffer, values in ((self.mean, mean), (self.factor, self.recipe.gain / deviation)):
            tiled = np.resize(values, buffer.shape).astype(np.float32)
            buffer.copy_(torch.from_numpy(tiled))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.recipe.freeze_norm:
            norms = [layer for layer in self.modules() if isinstance(layer, nn.BatchNorm2d)]
            for layer in norms[1:]:
                layer.eval().requires_grad_(False)
        return self

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        """From uint8 (n, channels, px, px) anywhere, to float32 logits on the device."""
        views = views.to(self.device, non_blocking=True).contiguous(memory_format=self._layout)
        scaled = views.float().sub_(self.mean).mul_(self.factor)
        with in_precision(self.precision, self.device.type):
            return self.backbone(scaled).float()  # type: ignore[no-any-return]

    @torch.no_grad()
    def probabilities(self, views: torch.Tensor) -> Array:
        """The softmax of the mean logits over one video's views."""
        self.eval()
        logits = torch.cat([self(part) for part in views.split(self.micro_batch_size)])
        return logits.mean(dim=0).softmax(dim=0).cpu().numpy()
