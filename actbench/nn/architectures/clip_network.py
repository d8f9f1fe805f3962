"""What the plain 3D convolutional networks share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from actbench._utils.torch_utils import autocast
from actbench.errors import InputError
from actbench.nn.network import VideoClassifier
from actbench.nn.recipe import ClipRecipe

_MOTION_GAIN = 4  # what changes within a clip has about a quarter of a frame's deviation


class ClipNetwork(VideoClassifier):
    """Convolutions over (channel, time, height, width), two hidden layers and a head.

    A subclass adds its layers to `body`, and then calls `finish`.
    """

    recipe: ClipRecipe

    def __init__(self, recipe: ClipRecipe, frames: int, device: str) -> None:
        super().__init__(recipe, channels=3, device=device, images_per_view=frames)
        self.frames = frames
        self.body = nn.Sequential()
        self._channels = 3
        self._memory_format = torch.contiguous_format if device == "mps" else torch.channels_last_3d

    def add_convolution(
        self,
        name: str,
        channels: int,
        kernel: Sequence[int],
        stride: Sequence[int] = (1, 1, 1),
        padding: Sequence[int] = (1, 1, 1),
    ) -> None:
        """Add a convolution and its ReLU. `channels` is the paper's, which `width` multiplies."""
        width = self._narrowed(channels)
        block = nn.Sequential()
        block.conv = nn.Conv3d(self._channels, width, kernel, stride, padding)  # type: ignore[arg-type]
        nn.init.kaiming_normal_(block.conv.weight)
        if self.recipe.batch_norm:
            block.norm = nn.BatchNorm3d(width)
        block.relu = nn.ReLU(inplace=True)
        self.body.add_module(name, block)
        self._channels = width

    def finish(self, hidden: int, class_count: int) -> None:
        """Add the linear layers, and move the network to its device."""
        side = self.recipe.input_px
        try:
            with torch.no_grad():
                size = self.body.eval()(torch.zeros(1, 3, self.frames, side, side)).numel()
        except RuntimeError as error:
            raise InputError(f"The network does not take input_px={side}: {error}") from error
        width = self._narrowed(hidden)
        self.fc6 = nn.Linear(size, width)
        self.fc7 = nn.Linear(width, width)
        self.head = nn.Linear(width, class_count)
        self.dropout = nn.Dropout(self.recipe.dropout)
        self.to(self.device, memory_format=self._memory_format)  # type: ignore[call-overload]

    def _narrowed(self, channels: int) -> int:
        return max(round(channels * self.recipe.width), 1)

    def head_parameters(self) -> list[nn.Parameter]:
        return list(self.head.parameters())

    def fc6_features(self, views: Tensor) -> Tensor:
        """Return the output of the first hidden layer, (views, features)."""
        clips = self.normalised(views).transpose(1, 2)
        if self.recipe.subtract_still:
            clips = _MOTION_GAIN * (clips - clips.mean(dim=2, keepdim=True))
        with autocast(self.precision, self.device):
            maps = self.body(clips.contiguous(memory_format=self._memory_format))
            features: Tensor = self.fc6(maps.flatten(1)).relu()
        return features

    def forward(self, views: Tensor) -> Tensor:
        features = self.fc6_features(views)
        with autocast(self.precision, self.device):
            hidden = self.fc7(self.dropout(features)).relu()
            logits: Tensor = self.head(self.dropout(hidden))
        return logits.float()
