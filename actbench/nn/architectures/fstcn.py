"""The factorised spatio-temporal network (Sun et al., 2015)."""

import math
from typing import Any

import timm
import torch
from torch import Tensor, nn

from actbench._utils.torch_utils import autocast
from actbench.nn.backbone import last_map_shape, make_backbone
from actbench.nn.network import VideoClassifier
from actbench.nn.recipe import Recipe

_CHANNELS = 128  # of the maps that both branches start from
_TEMPORAL_FILTERS = 32
_TEMPORAL_KERNELS = (3, 5)


def sparsity_concentration(probabilities: Tensor) -> Tensor:
    """Return how peaked each row of (views, classes) is, from 0 for even to 1 for certain."""
    classes = probabilities.shape[1]
    return (classes * probabilities.amax(dim=1) - 1) / max(classes - 1, 1)


def _hidden(size: int, width: int, dropout: float) -> list[nn.Module]:
    return [nn.Flatten(), nn.Linear(size, width), nn.ReLU(), nn.Dropout(dropout)]


class FactorisedNetwork(VideoClassifier):
    """2D convolutions on each picture, and only then convolutions over time.

    A view holds `differences` frames and then the later frame of each, as the method cuts it.
    """

    def __init__(
        self, recipe: Recipe, differences: int, hidden: int, class_count: int, device: str
    ) -> None:
        super().__init__(recipe, channels=3, device=device, images_per_view=differences + 1)
        self.spatial: Any = make_backbone(recipe, 3, class_count)
        if isinstance(self.spatial, timm.models.ResNet):  # the paper shares only the lower layers
            self.spatial.layer4 = self.spatial.fc = nn.Identity()
            self.spatial.num_features = self.spatial.feature_info[-2]["num_chs"]
        channels, height, width = last_map_shape(self.spatial, recipe, 3)
        # Only its convolutions are used, and VGG's linear layers would take 500 MB.
        self.spatial.head = self.spatial.pre_logits = self.spatial.hidden = nn.Identity()
        places = height * width
        # The paper's permutation is a learned matrix, which puts related channels side by side.
        self.permutation = nn.Linear(channels, _CHANNELS)
        self.temporal = nn.ModuleList(
            nn.Conv2d(places, _TEMPORAL_FILTERS, size, padding=size // 2)
            for size in _TEMPORAL_KERNELS
        )
        motion_size = len(self.temporal) * _TEMPORAL_FILTERS * math.ceil(differences / 3)
        self.motion = nn.Sequential(
            nn.ReLU(),
            nn.MaxPool2d((3, 2), ceil_mode=True),
            *_hidden(motion_size * _CHANNELS // 2, hidden, recipe.dropout),
        )
        self.appearance = nn.Sequential(
            nn.Conv2d(channels, _CHANNELS, 3, padding=1),
            nn.ReLU(),
            *_hidden(_CHANNELS * places, hidden, recipe.dropout),
        )
        self.head = nn.Linear(2 * hidden, class_count)
        self._memory_format = torch.contiguous_format if device == "mps" else torch.channels_last
        self.to(device, memory_format=self._memory_format)  # type: ignore[call-overload]

    def head_parameters(self) -> list[nn.Parameter]:
        """Return all the layers that were not pretrained."""
        pretrained = set(self.spatial.parameters())
        return [parameter for parameter in self.parameters() if parameter not in pretrained]

    def forward(self, views: Tensor) -> Tensor:
        earlier, later = self.normalised(views).chunk(2, dim=1)
        middle = earlier.shape[1] // 2
        pictures = torch.cat([earlier[:, middle : middle + 1], later - earlier], dim=1)
        batch = pictures.flatten(0, 1).contiguous(memory_format=self._memory_format)
        with autocast(self.precision, self.device):
            maps = self.spatial.forward_features(batch).unflatten(0, pictures.shape[:2])
            # Each place becomes a channel, whose plane is time by feature.
            planes = self.permutation(maps[:, 1:].flatten(3).permute(0, 3, 1, 2))
            motion = self.motion(torch.cat([conv(planes) for conv in self.temporal], dim=1))
            logits: Tensor = self.head(torch.cat([self.appearance(maps[:, 0]), motion], dim=1))
        return logits.float()

    def video_probabilities(self, outputs: Tensor) -> Tensor:
        """Return the mean of the views' probabilities, weighted by how peaked each is."""
        probabilities = outputs.softmax(dim=1)
        weights = sparsity_concentration(probabilities).clamp(min=1e-6)
        return weights @ probabilities / weights.sum()
