"""Image models from timm."""

import difflib
from typing import Any

import timm
import torch
from torch import Tensor, nn

from actbench._utils.arrays import Bytes
from actbench._utils.torch_utils import read_tensors
from actbench.encoders.base import Encoder, as_tokens, normalised_squares
from actbench.encoders.spec import TORCHVISION_MODELS, BackboneSpec
from actbench.errors import ActbenchError, InputError, lookup, option


def create_model(name: str, *, pretrained: bool, weights: str, input_px: int, **kwargs: Any) -> Any:
    """Return the timm model of that name, with the weights in the file `weights` if one is given.

    Only timm's own architectures are built, and a file gives only tensors, so neither runs
    anyone's code. `kwargs` go to `timm.create_model`.
    """
    architecture = name.partition(".")[0]
    lookup(dict.fromkeys(timm.list_models()), architecture, "timm backbone")
    if weights:
        # timm itself takes a checkpoint's averaged weights first.
        state = read_tensors(weights, first=("state_dict_ema", "model_ema"))
        kwargs["pretrained_cfg_overlay"] = {"state_dict": state, "custom_load": False}
    try:
        config = timm.get_pretrained_cfg(name)
        if config and config.fixed_input_size:
            kwargs["img_size"] = input_px
        model: Any = timm.create_model(name, pretrained=pretrained or bool(weights), **kwargs)
    except Exception as error:  # the hub's client and the file readers raise many kinds
        if weights:
            cause = " ".join(str(error).split())
            raise InputError(f"{weights} is not the weights of {name}: {cause:.200}") from error
        raise ActbenchError(
            f"Cannot load the backbone {name}: {error}\nPretrained weights come from"
            " huggingface.co on first use. Offline, give a file with"
            f" {option('settings', {'weights': 'FILE'})}."
        ) from error
    model.pretrained_cfg.pop("state_dict", None)  # which would stay in memory
    return model


def check_input_size(model: nn.Module, name: str, *, channels: int, input_px: int) -> None:
    """Raise if the model cannot take an image of that size. It is left in evaluation mode."""
    model.eval()
    try:
        with torch.no_grad():
            model(torch.zeros(1, channels, input_px, input_px))
    except (AssertionError, RuntimeError) as error:
        raise InputError(
            f"The backbone {name} does not take input_px={input_px}: {error}"
        ) from error


class TimmEncoder(Encoder):
    """A timm model on the central square of each frame."""

    def __init__(self, spec: BackboneSpec, input_px: int) -> None:
        super().__init__()
        architecture = spec.name.partition(".")[0]
        if not timm.is_model(architecture):
            known = [*timm.list_models(), *TORCHVISION_MODELS]
            near = difflib.get_close_matches(architecture.lower(), known, n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise InputError(
                f"Unknown timm backbone {architecture!r}.{hint} A backbone can also be OWNER/MODEL"
                " on huggingface.co, a folder, a torchvision video model or FILE.py:NAME."
            )
        self._input_px = input_px
        self.model = create_model(
            spec.name,
            pretrained=spec.pretrained,
            weights=spec.weights,
            input_px=input_px,
            num_classes=0,
        )
        check_input_size(self.model, spec.name, channels=3, input_px=input_px)

    def preprocess(self, frames: Bytes) -> Tensor:
        config = self.model.pretrained_cfg
        return normalised_squares(frames, self._input_px, config["mean"], config["std"])

    def forward(self, views: Tensor) -> Tensor:
        features: Tensor = self.model(views[:, 0])
        return features

    def tokens(self, views: Tensor) -> Tensor:
        tokens = self.model.forward_features(views[:, 0])
        has_channels_last = getattr(self.model, "output_fmt", "") == "NHWC"
        return tokens.flatten(1, 2) if has_channels_last else as_tokens(tokens)

    def embed(self, views: Tensor) -> Tensor:
        images = views[:, 0]
        if not images.is_mps:  # with channels last, a CPU pools and convolves much faster
            images = images.contiguous(memory_format=torch.channels_last)
        return self.forward(images[:, None])
