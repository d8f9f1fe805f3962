"""Video models from torchvision."""

import torch
from torch import Tensor, nn
from torchvision import models

from actbench._utils.arrays import Bytes
from actbench._utils.torch_utils import download_weights, load_weights
from actbench.encoders.base import Encoder, as_tokens
from actbench.encoders.spec import BackboneSpec
from actbench.errors import lookup

_DEFAULT_WEIGHTS = "KINETICS400_V1"  # not DEFAULT, which a later torchvision may move
_CLASSIFIERS = ("fc", "head", "classifier")


class TorchvisionEncoder(Encoder):
    """A torchvision video model, with the preprocessing of its weights."""

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        architecture, _, tag = spec.name.partition(".")
        choices = models.get_model_weights(architecture).__members__
        choices = {name: weights for name, weights in choices.items() if name != "DEFAULT"}
        weights = lookup(choices, tag.upper() or _DEFAULT_WEIGHTS, f"{architecture} weights")
        self._transform = weights.transforms()
        self.model = models.get_model(architecture)
        classifier = next(name for name in _CLASSIFIERS if hasattr(self.model, name))
        if spec.pretrained and not spec.weights:
            self.model.load_state_dict(download_weights(weights, spec.name))
        setattr(self.model, classifier, nn.Identity())
        if spec.weights:
            load_weights(self.model, spec.weights, spec.name, ignored=f"{classifier}.")

    def preprocess(self, frames: Bytes) -> Tensor:
        clip: Tensor = self._transform(torch.from_numpy(frames).permute(0, 3, 1, 2).contiguous())
        return clip.transpose(0, 1)

    def tokens(self, views: Tensor) -> Tensor:
        seen = []
        if hasattr(self.model, "avgpool"):
            hook = self.model.avgpool.register_forward_pre_hook(lambda _, args: seen.extend(args))
        else:  # MViT, which takes its class token
            hook = self.model.norm.register_forward_hook(lambda *args: seen.append(args[-1]))
        with hook:
            self(views)
        return as_tokens(seen[0])

    def forward(self, views: Tensor) -> Tensor:
        features: Tensor = self.model(views.transpose(1, 2))
        return features
