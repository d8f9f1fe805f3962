"""Networks from clips to logits: their base class, a stream, and any encoder with a head."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from actbench._utils.arrays import Array
from actbench._utils.torch_utils import autocast, choose_precision, to_device
from actbench.encoders.base import Encoder, checked_forward
from actbench.encoders.build import blank_frames, build_encoder
from actbench.encoders.spec import BackboneSpec
from actbench.encoders.user_modules import constructor_arguments
from actbench.errors import InputError
from actbench.nn.backbone import classifier_parameters, use_matrix_products
from actbench.nn.recipe import FlowRecipe, Recipe, TrainingRecipe

_CUDA_MICRO_BATCH_SIZE = 512  # halved until it fits
# Off CUDA, running out of memory cannot be caught, so a pass holds about 3 GB of VGG-16.
_PIXELS_PER_MICRO_BATCH = 32 * 224**2
_WHITE = 255
_RATE_FOR_NEW_WEIGHTS = 1e-3
_RATE_FOR_BATCH_NORM = 5e-4  # such networks, as ResNets, barely move at a transformer's rate
_RATE_FOR_TRANSFORMERS = 5e-5


class VideoClassifier(nn.Module, ABC):
    """A network that the trainer can train.

    A subclass moves itself to `device`, and implements `forward`. It scales its input, which has
    `channels`, with the buffers `mean` and `factor`.
    """

    mean: Tensor
    factor: Tensor
    head: nn.Module  # unless it overrides `head_parameters`
    freezes_statistics = False  # those of every 2D batch normalisation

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

    def head_parameters(self) -> list[nn.Parameter]:
        """Return the parameters whose learning rate the recipe's `head_rate` multiplies."""
        return list(self.head.parameters())

    def loss_sum(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return the sum of the samples' losses, given the outputs (samples, segments, ...).

        By default it is the cross-entropy of the mean logits over the segments.
        """
        return nn.functional.cross_entropy(outputs.mean(dim=1), labels, reduction="sum")

    def video_probabilities(self, outputs: Tensor) -> Tensor:
        """Return a video's probabilities from its views' outputs, by default their mean logits."""
        return outputs.mean(dim=0).softmax(dim=0)

    def normalise(self, views: Tensor) -> Tensor:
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
        """Set the mode, but keep the frozen batch normalisations in evaluation mode."""
        super().train(mode)
        if self.recipe.freeze_norm:
            norms = [m for m in self.modules() if isinstance(m, nn.BatchNorm2d | nn.BatchNorm3d)]
            for norm in norms[1:]:
                norm.eval()
                norm.requires_grad_(False)
        if self.freezes_statistics:
            for layer in self.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.eval()
        return self

    @torch.no_grad()
    def infer(self, function: Callable[[Tensor], Tensor], views: Tensor) -> Tensor:
        """Return a function's output for each view, in micro-batches that are halved to fit."""
        self.eval()
        while True:
            try:
                return torch.cat([function(part) for part in views.split(self.micro_batch_size)])
            except torch.OutOfMemoryError:
                size = min(self.micro_batch_size, len(views))
                if size == 1:
                    raise
                self.micro_batch_size = size // 2

    @torch.no_grad()
    def predict_proba(self, views: Tensor) -> Array:
        """Return one video's class probabilities, from all its views."""
        return self.video_probabilities(self.infer(self, views)).cpu().numpy()


class StackedFrameClassifier(VideoClassifier):
    """A timm image model that takes the frames of a view as its channels.

    `channels` is time times channel. Saved models hold the names `backbone`, `mean` and `factor`.
    """

    def __init__(self, backbone: nn.Module, recipe: Recipe, channels: int, device: str) -> None:
        super().__init__(recipe, channels, device)
        self.backbone = backbone
        self._subtracts_mean = isinstance(recipe, FlowRecipe) and recipe.subtract_mean_flow
        self.freezes_statistics = recipe.freeze_body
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

    def images(self, views: Tensor) -> Tensor:
        """Return the backbone's input (n, time * channel, height, width) for some views."""
        stacked = to_device(views, self.device).flatten(1, 2)
        images = self.normalise(stacked.contiguous(memory_format=self._memory_format))
        if self._subtracts_mean:
            images -= images.mean(dim=(2, 3), keepdim=True)
        return images

    def forward(self, views: Tensor) -> Tensor:
        images = self.images(views)
        with autocast(self.precision, self.device):
            logits: Tensor = self.backbone(images)
        return logits.float()


def _with_default_rates(recipe: Recipe, spec: BackboneSpec, encoder: Encoder) -> Recipe:
    """Return the recipe with numbers for its rates of 0."""
    is_pretrained = bool(spec.weights) or (spec.pretrained and spec.library != "user")
    usual = _RATE_FOR_NEW_WEIGHTS
    if is_pretrained:
        norms = (nn.BatchNorm2d, nn.BatchNorm3d)
        has_batch_norm = any(isinstance(layer, norms) for layer in encoder.modules())
        usual = _RATE_FOR_BATCH_NORM if has_batch_norm else _RATE_FOR_TRANSFORMERS
    return replace(
        recipe,
        learning_rate=recipe.learning_rate or usual,
        head_rate=recipe.head_rate or _RATE_FOR_NEW_WEIGHTS / usual,
    )


def _input_channels(encoder: Encoder) -> int:
    """Return 2 for a model that starts with a convolution over flow, and else 3."""
    layers = (layer for layer in encoder.modules() if isinstance(layer, nn.Conv2d | nn.Conv3d))
    first = next(layers, None)
    return 2 if first and first.in_channels == 2 else 3


def _new_head(recipe: Recipe, features: int, class_count: int) -> nn.Module:
    linear = nn.Linear(features, class_count)
    if recipe.head_deviation:
        nn.init.normal_(linear.weight, std=recipe.head_deviation)
        nn.init.zeros_(linear.bias)
    return nn.Sequential(nn.Dropout(recipe.dropout), linear)


class EncoderClassifier(VideoClassifier):
    """An encoder and a head. An image model's features are averaged over the frames of a view.

    A model that was made for RGB gets flow as its first two channels, and zeros as the third.

    Args:
        spec: The backbone. A user's class that takes `num_classes` is its own head.
        recipe: How it is trained. A rate or an `input_px` of 0 becomes the backbone's usual one.
        frames: Those of a view.
        channels: Those of a frame.
        class_count: How many logits it gives.
        device: Where it is put.
    """

    def __init__(
        self,
        spec: BackboneSpec,
        recipe: Recipe,
        frames: int,
        channels: int,
        class_count: int,
        device: str,
    ) -> None:
        taken = constructor_arguments(spec)
        encoder = build_encoder(
            spec, recipe.input_px or spec.input_px, num_classes=class_count, in_channels=channels
        )
        encoder.keep_only_vision()
        input_px = recipe.input_px or encoder.preprocess(blank_frames(1)).shape[-1]
        recipe = _with_default_rates(recipe, spec, encoder)
        super().__init__(replace(recipe, input_px=input_px), channels, device, frames)
        self.encoder = encoder
        self._is_video = spec.is_video
        self._blank_channels = 0
        if "in_channels" not in taken:
            self._blank_channels = max(_input_channels(encoder) - channels, 0)

        time = frames if spec.is_video else 1
        blank = torch.zeros(1, time, channels + self._blank_channels, input_px, input_px)
        features = checked_forward(encoder, spec, blank).shape[1]
        if "num_classes" not in taken:
            self.head = _new_head(recipe, features, class_count)
        elif features == class_count:
            self.head = nn.Identity()
        else:
            raise InputError(f"{spec.name} gives {features} logits for num_classes={class_count}.")
        self.to(device)

    def rgb_normalisation(self) -> tuple[Array, Array]:
        """Return it as read off what the backbone's preprocessing makes of black and white."""
        frames = np.concatenate([blank_frames(1), blank_frames(1, _WHITE)])
        images = self.encoder.preprocess(frames).numpy()
        black, white = images[..., images.shape[2] // 2, images.shape[3] // 2]
        std = _WHITE / (white - black)
        return -black * std, std

    def forward(self, views: Tensor) -> Tensor:
        clips = self.normalise(views)
        if self._blank_channels:
            clips = nn.functional.pad(clips, (0, 0, 0, 0, 0, self._blank_channels))
        with autocast(self.precision, self.device):
            if self._is_video:
                features = self.encoder(clips)
            else:
                frames = clips.flatten(0, 1).unsqueeze(1)
                features = self.encoder(frames).unflatten(0, clips.shape[:2]).mean(dim=1)
            logits: Tensor = self.head(features)
        return logits.float()
