"""C3D (Tran et al., 2015). Its layers have the names that mmaction2's checkpoints use."""

import numpy as np
import torch
from torch import Tensor, nn

from actbench._utils.arrays import Array
from actbench._utils.torch_utils import load_state, read_tensors
from actbench.nn.architectures.clip_network import ClipNetwork
from actbench.nn.recipe import ClipRecipe

_STAGES = ((64,), (128,), (256, 256), (512, 512), (512, 512))
_SPORTS_1M_MEAN = (104, 117, 128)  # with which mmaction2 feeds that checkpoint, unscaled
_HEADS = ("cls_head.", "fc8.", "head.")


class C3dNetwork(ClipNetwork):
    """Eight 3x3x3 convolutions and five pools. The first pool leaves time as it is."""

    def __init__(self, recipe: ClipRecipe, frames: int, class_count: int, device: str) -> None:
        super().__init__(recipe, frames, device)
        for stage, widths in enumerate(_STAGES, start=1):
            for letter, channels in zip("ab", widths, strict=False):
                self.add_convolution(f"conv{stage}{letter}", channels, kernel=(3, 3, 3))
            size = (1, 2, 2) if stage == 1 else (2, 2, 2)
            padding = (0, 1, 1) if stage == len(_STAGES) else (0, 0, 0)
            self.body.add_module(f"pool{stage}", nn.MaxPool3d(size, padding=padding))
        self.finish(hidden=4096, class_count=class_count)

    def load_pretrained(self, file: str) -> None:
        """Take all but the head from a file, whether that holds a backbone or a recogniser."""
        state = {}
        for key, tensor in read_tensors(file).items():
            name = key.removeprefix("backbone.")
            if not name.startswith(_HEADS):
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
