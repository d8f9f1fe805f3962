"""Plain 3D networks: C3D (Tran et al., 2015) and slow fusion (Karpathy et al., 2014)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from actbench._utils.arrays import Array
from actbench._utils.torch_utils import autocast, load_state, read_tensors
from actbench.errors import InputError
from actbench.nn.network import VideoClassifier
from actbench.nn.recipe import ClipRecipe

_MOTION_GAIN = 4  # what changes within a clip has about a quarter of a frame's deviation

_C3D_STAGES = ((64,), (128,), (256, 256), (512, 512), (512, 512))
_SPORTS_1M_MEAN = (104, 117, 128)  # with which mmaction2 feeds that checkpoint, unscaled
_C3D_HEADS = ("cls_head.", "fc8.", "head.")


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


class C3dNetwork(ClipNetwork):
    """Eight 3x3x3 convolutions and five pools. The first pool leaves time as it is.

    Its layers have the names that mmaction2's checkpoints use.
    """

    def __init__(self, recipe: ClipRecipe, frames: int, class_count: int, device: str) -> None:
        super().__init__(recipe, frames, device)
        for stage, widths in enumerate(_C3D_STAGES, start=1):
            for letter, channels in zip("ab", widths, strict=False):
                self.add_convolution(f"conv{stage}{letter}", channels, kernel=(3, 3, 3))
            size = (1, 2, 2) if stage == 1 else (2, 2, 2)
            padding = (0, 1, 1) if stage == len(_C3D_STAGES) else (0, 0, 0)
            self.body.add_module(f"pool{stage}", nn.MaxPool3d(size, padding=padding))
        self.finish(hidden=4096, class_count=class_count)

    def load_pretrained(self, file: str) -> None:
        """Take all but the head from a file, whether that holds a backbone or a recogniser."""
        state = {}
        for key, tensor in read_tensors(file).items():
            name = key.removeprefix("backbone.")
            if not name.startswith(_C3D_HEADS):
                state[f"body.{name}" if name.startswith("conv") else name] = tensor
        new = self.head.state_dict(prefix="head.") | dict(self.named_buffers(recurse=False))
        load_state(self, state | new, file, "c3d")

    def rgb_normalisation(self) -> tuple[Array, Array]:
        if self.recipe.weights:
            return np.array(_SPORTS_1M_MEAN), np.ones(3)
        return super().rgb_normalisation()

    @torch.no_grad()
    def descriptor(self, views: Tensor) -> Array:
        """Return a video's descriptor: the mean fc6 of its views, at unit length."""
        self.eval()
        features = torch.cat([self.fc6_features(p) for p in views.split(self.micro_batch_size)])
        return nn.functional.normalize(features.float().mean(dim=0), dim=0).cpu().numpy()


class SlowFusionNetwork(ClipNetwork):
    """Its first three convolutions span 4, 2 and 2 steps of time, so 10 frames become 4, 2, 1."""

    def __init__(self, recipe: ClipRecipe, frames: int, class_count: int, device: str) -> None:
        super().__init__(recipe, frames, device)
        self.add_convolution("conv1", 96, (4, 11, 11), stride=(2, 3, 3), padding=(0, 4, 4))
        self._add_pool(1, normalise=not recipe.batch_norm)
        self.add_convolution("conv2", 256, (2, 5, 5), stride=(2, 1, 1), padding=(0, 2, 2))
        self._add_pool(2, normalise=not recipe.batch_norm)
        self.add_convolution("conv3", 384, (2, 3, 3), stride=(2, 1, 1), padding=(0, 1, 1))
        self.add_convolution("conv4", 384, (1, 3, 3), padding=(0, 1, 1))
        self.add_convolution("conv5", 256, (1, 3, 3), padding=(0, 1, 1))
        self._add_pool(5, normalise=False)
        self.finish(hidden=4096, class_count=class_count)

    def _add_pool(self, number: int, *, normalise: bool) -> None:
        if normalise:
            self.body.add_module(f"norm{number}", nn.LocalResponseNorm(5, beta=0.5, k=2))
        self.body.add_module(f"pool{number}", nn.MaxPool3d((1, 2, 2)))
