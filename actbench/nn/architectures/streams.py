"""Networks that are built on streams.

These are convolutional two-stream fusion (Feichtenhofer et al., 2016), and the loss of key volume
mining (Zhu et al., 2016).
"""

import math
from typing import Any, Self

import timm
import torch
from torch import Tensor, nn

from actbench._utils.torch_utils import autocast
from actbench.nn.backbone import last_map_shape
from actbench.nn.network import StackedFrameClassifier, VideoClassifier
from actbench.nn.recipe import Recipe

_SHARES = (0.25, 0.75)  # of the spatial and the temporal map, at the start


def fusion_convolution(channels: int) -> nn.Conv3d:
    """Return a 3x3x3 convolution that starts as a smoothed, weighted sum of two joined maps."""
    line = torch.exp(-torch.tensor([-1.0, 0.0, 1.0]).square() / 2)
    line /= line.sum()
    gaussian = torch.einsum("t,y,x->tyx", line, line, line)
    identities = torch.cat([share * torch.eye(channels) for share in _SHARES], dim=1)
    convolution = nn.Conv3d(2 * channels, channels, 3, padding=1)
    convolution.weight.data = identities[:, :, None, None, None] * gaussian
    assert convolution.bias is not None
    nn.init.zeros_(convolution.bias)
    return convolution


class FusedStreams(VideoClassifier):
    """Two trained streams, whose last maps meet in the spatial stream's head.

    A view is (snippet, channel, height, width), with a frame's 3 channels and then its flows'.
    Its outputs are the logits of both heads, (views, 2, classes).
    """

    def __init__(
        self,
        spatial: StackedFrameClassifier,
        temporal: StackedFrameClassifier,
        recipe: Recipe,
        snippets: int,
        device: str,
    ) -> None:
        super().__init__(recipe, channels=1, device=device, images_per_view=snippets)
        self.spatial = spatial
        self.temporal = temporal
        self._pools_space = isinstance(spatial.backbone, timm.models.VGG)
        for stream in (spatial, temporal):
            backbone: Any = stream.backbone
            if self._pools_space:
                backbone.features[-1] = nn.Identity()  # the pool in 3D takes its place
            stream.requires_grad_(True)
        channels = last_map_shape(spatial.backbone, recipe, 3)[0]
        self.fusion = fusion_convolution(channels).to(device)
        for layer in self.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = recipe.dropout

    def head_parameters(self) -> list[nn.Parameter]:
        return self.spatial.head_parameters() + self.temporal.head_parameters()

    def train(self, mode: bool = True) -> Self:
        """Set the mode, but leave the statistics of the streams as they were trained."""
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        return self

    @torch.no_grad()
    def _maps(self, stream: StackedFrameClassifier, views: Tensor) -> Tensor:
        """Return a stream's last maps (views, channel, snippet, height, width), untrainable."""
        backbone: Any = stream.backbone
        maps: Tensor = backbone.forward_features(stream.images(views.flatten(0, 1).unsqueeze(1)))
        return torch.unflatten(maps, 0, views.shape[:2]).transpose(1, 2)

    def _logits(self, stream: StackedFrameClassifier, maps: Tensor) -> Tensor:
        """Return a stream's head on maps that are pooled by their maximum over time."""
        pooled = maps.amax(dim=2)
        if self._pools_space:
            pooled = nn.functional.max_pool2d(pooled, 3, stride=2, padding=1)
        backbone: Any = stream.backbone
        logits: Tensor = backbone.forward_head(pooled)
        return logits

    def forward(self, views: Tensor) -> Tensor:
        with autocast(self.precision, self.device):
            appearance = self._maps(self.spatial, views[:, :, :3])
            motion = self._maps(self.temporal, views[:, :, 3:])
            fused = self.fusion(torch.cat([appearance, motion], dim=1)).relu()
            heads = [self._logits(self.spatial, fused), self._logits(self.temporal, motion)]
        return torch.stack(heads, dim=1).float()

    def summed_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return the mean of the two heads' losses."""
        fused, temporal = outputs.unbind(dim=2)
        return (super().summed_loss(fused, labels) + super().summed_loss(temporal, labels)) / 2

    def video_probabilities(self, outputs: Tensor) -> Tensor:
        """Return the mean of the two heads' probabilities."""
        return outputs.mean(dim=0).softmax(dim=1).mean(dim=0)


class KeyVolumeClassifier(StackedFrameClassifier):
    """Has a sigmoid for each class, and learns a video's class from one volume of its bag."""

    def start_at_prior(self) -> None:
        """Make every response start near one over the number of classes, and not at a half."""
        for parameter in self.head_parameters():
            if parameter.ndim == 1:
                nn.init.constant_(parameter, -math.log(len(parameter)))

    def summed_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return the loss of the logits (videos, volumes, classes).

        The true class takes one volume, drawn in proportion to its response: "stochastic out".
        For every other class, all the volumes are negatives.
        """
        is_true = nn.functional.one_hot(labels, outputs.shape[2]).unsqueeze(1)
        true_logs = nn.functional.logsigmoid((outputs * is_true).sum(dim=2))
        # A diverged network must reach the trainer's check, and not fail in the draw.
        shares = true_logs.detach().nan_to_num().softmax(dim=1)
        key_volumes = torch.multinomial(shares, 1)
        negatives = nn.functional.softplus(outputs) * (1 - is_true)
        return negatives.mean(dim=1).sum() - true_logs.gather(1, key_volumes).sum()

    def video_probabilities(self, outputs: Tensor) -> Tensor:
        """Return each class's mean response, as a share of all."""
        return nn.functional.logsigmoid(outputs).logsumexp(dim=0).softmax(dim=0)
