"""Any encoder with a linear head, as a network that the trainer can train."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from actbench._utils.arrays import Array
from actbench._utils.torch_utils import autocast
from actbench.encoders.base import Encoder, checked_forward
from actbench.encoders.build import blank_frames, build_encoder
from actbench.encoders.spec import BackboneSpec
from actbench.encoders.user_modules import arguments_taken
from actbench.errors import InputError
from actbench.nn.network import VideoClassifier
from actbench.nn.recipe import Recipe

_WHITE = 255
_RATE_FOR_NEW_WEIGHTS = 1e-3
_RATE_FOR_BATCH_NORM = 5e-4  # such networks, as ResNets, barely move at a transformer's rate
_RATE_FOR_TRANSFORMERS = 5e-5


def _with_usual_rates(recipe: Recipe, spec: BackboneSpec, encoder: Encoder) -> Recipe:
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
        recipe: How it is trained. A rate of 0 becomes the usual one for the backbone.
        input_px: The side of a view, or 0 for the backbone's own, which then is in `self.recipe`.
        view_shape: The frames and channels of a view.
        class_count: How many logits it gives.
        device: Where it is put.
    """

    def __init__(
        self,
        spec: BackboneSpec,
        recipe: Recipe,
        *,
        input_px: int,
        view_shape: tuple[int, int],
        class_count: int,
        device: str,
    ) -> None:
        frames, channels = view_shape
        taken = arguments_taken(spec)
        encoder = build_encoder(
            spec, input_px or spec.input_px, num_classes=class_count, in_channels=channels
        )
        encoder.keep_only_vision()
        input_px = input_px or encoder.preprocess(blank_frames(1)).shape[-1]
        recipe = _with_usual_rates(recipe, spec, encoder)
        super().__init__(replace(recipe, input_px=input_px), channels, device, frames)
        self.encoder = encoder
        self._is_video = spec.is_video
        self._blank_channels = 0
        if "in_channels" not in taken:
            self._blank_channels = max(_input_channels(encoder) - channels, 0)

        shape = (
            frames if spec.is_video else 1,
            channels + self._blank_channels,
            input_px,
            input_px,
        )
        features = checked_forward(encoder, spec, torch.zeros(1, *shape)).shape[1]
        if "num_classes" not in taken:
            self.head: nn.Module = _new_head(recipe, features, class_count)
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

    def head_parameters(self) -> list[nn.Parameter]:
        return list(self.head.parameters())

    def forward(self, views: Tensor) -> Tensor:
        clips = self.normalised(views)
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
