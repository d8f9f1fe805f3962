"""CNN-M-2048 (Chatfield et al., 2014), with the parts of timm's interface that the streams use."""

from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from actbench._utils.torch_utils import load_weights
from actbench.errors import InputError
from actbench.nn.recipe import Recipe

_LAST_MAP_PX = 6  # at an input of 224 px


def _pool() -> nn.Module:
    return nn.MaxPool2d(3, stride=2, ceil_mode=True)


class CnnM(nn.Module):
    """Five convolutions and three linear layers. As in the temporal stream, it has one norm."""

    num_features = 512

    def __init__(self, class_count: int, hidden_dropout: float, dropout: float) -> None:
        super().__init__()
        self.pretrained_cfg = {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}
        self.features = nn.Sequential(
            *(nn.Conv2d(3, 96, 7, stride=2), nn.ReLU(), nn.LocalResponseNorm(5), _pool()),
            *(nn.Conv2d(96, 256, 5, stride=2, padding=1), nn.ReLU(), _pool()),
            *(nn.Conv2d(256, 512, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(512, 512, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(512, 512, 3, padding=1), nn.ReLU(), _pool()),
        )
        self.hidden = nn.Sequential(
            *(nn.AdaptiveAvgPool2d(_LAST_MAP_PX), nn.Flatten()),
            *(nn.Linear(512 * _LAST_MAP_PX**2, 4096), nn.ReLU(), nn.Dropout(hidden_dropout)),
            *(nn.Linear(4096, 2048), nn.ReLU(), nn.Dropout(dropout)),
        )
        self.head = nn.Linear(2048, class_count)
        for layer in self.features:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)

    def get_classifier(self) -> nn.Module:
        return self.head

    def forward_features(self, images: Tensor) -> Tensor:
        maps: Tensor = self.features(images)
        return maps

    def forward_head(self, maps: Tensor) -> Tensor:
        logits: Tensor = self.head(self.hidden(maps))
        return logits

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))


def make_cnn_m(recipe: Recipe, class_count: int) -> CnnM:
    """Return a new CNN-M, with all but its head from the recipe's `weights` if it has any."""
    if recipe.pretrained and not recipe.weights:
        raise InputError("No weights of cnn-m can be downloaded. Set pretrained=false, or weights.")
    model = CnnM(class_count, recipe.hidden_dropout, recipe.dropout)
    if recipe.weights:
        load_weights(model, recipe.weights, "cnn-m", new="head.")
    return model
