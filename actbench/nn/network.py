"""Networks from clips to logits, on a device and in a precision."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from actbench._utils.arrays import Array
from actbench._utils.torch_utils import autocast, choose_precision, to_device
from actbench.nn.backbone import classifier_parameters
from actbench.nn.recipe import FlowRecipe, Recipe, TrainingRecipe

_CUDA_MICRO_BATCH_SIZE = 512  # the trainer halves it until it fits
# Off CUDA, running out of memory cannot be caught, so a pass holds about 3 GB of VGG-16.
_PIXELS_PER_MICRO_BATCH = 32 * 224**2

# Of a convolution's output. On wider maps, gathering the patches costs more than it saves.
_MAX_SMALL_MAP_WIDTH = 6


class VideoClassifier(nn.Module, ABC):
    """A network that the trainer can train.

    A subclass moves itself to `device`, and implements the abstract methods. It scales its
    input, which has `channels`, with the buffers `mean` and `factor`.
    """

    mean: Tensor
    factor: Tensor

    def __init__(
        self, recipe: TrainingRecipe, channels: int, device: str, images_per_view: int = 1
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("factor", torch.ones(channels, 1, 1))
        self.recipe = recipe
        self.device = torch.device(device)
        self.precision = choose_precision(recipe.precision, device)
        self.micro_batch_size = _CUDA_MICRO_BATCH_SIZE  # the most views in one forward pass
        if self.device.type != "cuda":
            pixels_per_view = images_per_view * recipe.input_px**2
            self.micro_batch_size = max(_PIXELS_PER_MICRO_BATCH // pixels_per_view, 1)

    @abstractmethod
    def forward(self, views: Tensor) -> Tensor:
        """Return float32 logits (n, classes) for uint8 views (n, time, channel, height, width)."""

    @abstractmethod
    def head_parameters(self) -> list[nn.Parameter]:
        """Return the parameters whose learning rate the recipe's `head_rate` multiplies."""

    def summed_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return the sum of the samples' losses, given the outputs (samples, segments, ...).

        By default it is the cross-entropy of the mean logits over the segments.
        """
        return nn.functional.cross_entropy(outputs.mean(dim=1), labels, reduction="sum")

    def video_probabilities(self, outputs: Tensor) -> Tensor:
        """Return a video's probabilities from its views' outputs, by default their mean logits."""
        return outputs.mean(dim=0).softmax(dim=0)

    def normalised(self, views: Tensor) -> Tensor:
        """Return uint8 views (..., channel, height, width) as scaled float32 on its device."""
        return to_device(views, self.device).float().sub_(self.mean).mul_(self.factor)

    def set_normalisation(self, mean: Array, std: Array) -> None:
        """Set how the input is scaled, from the statistics of one frame's channels."""
        for buffer, values in ((self.mean, mean), (self.factor, self.recipe.gain / std)):
            for_every_frame = np.resize(values, buffer.shape).astype(np.float32)
            buffer.copy_(torch.from_numpy(for_every_frame))

    def rgb_normalisation(self) -> tuple[Array, Array]:
        """Return the mean and standard deviation, in levels to 255, that its backbone expects."""
        return 255 * np.array(IMAGENET_DEFAULT_MEAN), 255 * np.array(IMAGENET_DEFAULT_STD)

    def train(self, mode: bool = True) -> Self:
        """Set the mode, but keep frozen the batch normalisations that the recipe freezes."""
        super().train(mode)
        if self.recipe.freeze_norm:
            norms = [m for m in self.modules() if isinstance(m, nn.BatchNorm2d | nn.BatchNorm3d)]
            for norm in norms[1:]:
                norm.eval()
                norm.requires_grad_(False)
        return self

    @torch.no_grad()
    def probabilities(self, views: Tensor) -> Array:
        """Return one video's class probabilities, from all its views."""
        self.eval()
        outputs = torch.cat([self(part) for part in views.split(self.micro_batch_size)])
        return self.video_probabilities(outputs).cpu().numpy()


class StackedFrameClassifier(VideoClassifier):
    """A timm image model that takes the frames of a view as its channels.

    `channels` is time times channel. Saved models hold the names `backbone`, `mean` and `factor`.
    """

    def __init__(self, backbone: nn.Module, recipe: Recipe, channels: int, device: str) -> None:
        super().__init__(recipe, channels, device)
        self.backbone = backbone
        self._subtracts_mean = isinstance(recipe, FlowRecipe) and recipe.subtract_mean_flow
        self._freezes_body = recipe.freeze_body
        if recipe.freeze_body:
            backbone.requires_grad_(False)
            for parameter in self.head_parameters():
                parameter.requires_grad_(True)
        if (device, self.precision) == ("cpu", "bfloat16") and torch.cpu._is_amx_tile_supported():
            use_matrix_products(backbone)
        self._memory_format = torch.contiguous_format if device == "mps" else torch.channels_last
        self.to(device, memory_format=self._memory_format)  # type: ignore[call-overload]

    def rgb_normalisation(self) -> tuple[Array, Array]:
        config: Any = self.backbone.pretrained_cfg
        return 255 * np.array(config["mean"]), 255 * np.array(config["std"])

    def head_parameters(self) -> list[nn.Parameter]:
        return classifier_parameters(self.backbone)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self._freezes_body:
            for layer in self.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.eval()
        return self

    def images(self, views: Tensor) -> Tensor:
        """Return the backbone's input (n, time * channel, height, width) for some views."""
        stacked = to_device(views, self.device).flatten(1, 2)
        images = self.normalised(stacked.contiguous(memory_format=self._memory_format))
        if self._subtracts_mean:
            images -= images.mean(dim=(2, 3), keepdim=True)
        return images

    def forward(self, views: Tensor) -> Tensor:
        images = self.images(views)
        with autocast(self.precision, self.device):
            logits: Tensor = self.backbone(images)
        return logits.float()


def use_matrix_products(network: nn.Module) -> None:
    """Make each plain convolution of a network a `SmallMapConv2d`, with the same parameters."""
    for layer in network.modules():
        if type(layer) is not nn.Conv2d:
            continue
        if (layer.groups, layer.dilation, layer.padding_mode) == (1, (1, 1), "zeros"):
            layer.__class__ = SmallMapConv2d


class SmallMapConv2d(nn.Conv2d):
    """A Conv2d that, while it trains, multiplies a small map's patches by its weights.

    It is for processors with Intel's AMX. There, torch's own convolution fills a tile with one row
    of the map, so most of the tile is idle, and the last stages of a ResNet at 96 px take over half
    of a training step.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or input.shape[-1] > _MAX_SMALL_MAP_WIDTH * self.stride[1]:
            return super().forward(input)
        weights = self.weight.permute(0, 2, 3, 1).flatten(1)
        return nn.functional.linear(self._patches(input), weights, self.bias).permute(0, 3, 1, 2)

    def _patches(self, maps: Tensor) -> Tensor:
        """Return (n, height, width, kernel height * kernel width * channel) for some maps."""
        kernel_height, kernel_width = self.kernel_size
        down, across = self.stride
        padded = nn.functional.pad(
            maps.permute(0, 2, 3, 1), (0, 0, *self._reversed_padding_repeated_twice)
        )
        height = padded.shape[1] - kernel_height + 1
        width = padded.shape[2] - kernel_width + 1
        shifted = [
            padded[:, y : y + height : down, x : x + width : across]
            for y in range(kernel_height)
            for x in range(kernel_width)
        ]
        return torch.cat(shifted, dim=-1)
