"""The slow fusion network (Karpathy et al., 2014)."""

from torch import nn

from actbench.nn.architectures.clip_network import ClipNetwork
from actbench.nn.recipe import ClipRecipe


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
