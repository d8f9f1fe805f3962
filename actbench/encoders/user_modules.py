"""A user's own torch module as a backbone."""

import ast
import copy
import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from actbench._utils.arrays import Bytes
from actbench._utils.code_digest import value_digest
from actbench._utils.registry import bracket_items
from actbench._utils.torch_utils import load_weights
from actbench.encoders.base import Encoder, as_tokens, normalised_squares, seeded
from actbench.encoders.spec import (
    DEFAULT_INPUT_PX,
    IMAGE_SAMPLING,
    BackboneSpec,
    Sampling,
    split_arguments,
)
from actbench.errors import InputError, lookup

_VIDEO_FRAMES = 16
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_TRIAL_ARGUMENTS = {"num_classes": 2, "in_channels": 3}


def constructor_arguments(spec: BackboneSpec) -> dict[str, bool]:
    """Return which of num_classes and in_channels a user's class takes, and if it needs each."""
    if spec.library != "user" or isinstance(spec.given, nn.Module):
        return {}
    return {
        name: parameter.default is parameter.empty
        for name, parameter in inspect.signature(spec.given).parameters.items()
        if name in _TRIAL_ARGUMENTS and name not in spec.arguments
    }


def _value(text: str, parameter: inspect.Parameter | None) -> Any:
    """Return an argument as a Python literal, unless it is none or its parameter is text."""
    if parameter and (parameter.annotation in (str, "str") or isinstance(parameter.default, str)):
        return text
    try:
        return ast.literal_eval(text.capitalize() if text.isalpha() else text)  # true is True
    except (SyntaxError, ValueError):
        return text


def _arguments(spec: BackboneSpec) -> dict[str, Any]:
    """Return the arguments that the brackets of a backbone's name give its class or function."""
    name, text = split_arguments(spec.name)
    items = bracket_items(text)
    if items and isinstance(spec.given, nn.Module):
        raise InputError(f"{name} is a module that is built already, so it takes no arguments.")
    parameters = inspect.signature(spec.given).parameters if items else {}
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    arguments = {}
    for item in items:
        key, equals, value = map(str.strip, item.partition("="))
        if not equals or key in arguments:
            raise InputError(f"Give each argument of {name} once, as KEY=VALUE, unlike {item!r}.")
        if not takes_any:
            lookup(parameters, key, f"argument of {name}")
        arguments[key] = _value(value, parameters.get(key))
    return arguments


def _build(spec: BackboneSpec, arguments: dict[str, int]) -> nn.Module:
    """Return a copy of the user's module, or a new one from their class or function."""
    try:
        if isinstance(spec.given, nn.Module):
            module = copy.deepcopy(spec.given)
        else:
            taken = constructor_arguments(spec)
            ours = {name: arguments[name] for name in taken if name in arguments}
            module = spec.given(**ours, **copy.deepcopy(spec.arguments))
    except Exception as error:  # anything can happen in a user's code
        raise InputError(
            f"Cannot build the backbone {spec.name}: {type(error).__name__}: {error}."
        ) from error
    if not isinstance(module, nn.Module):
        raise InputError(f"{spec.name} gives a {type(module).__name__}, not a torch.nn.Module.")
    return module.cpu().float().eval()


def inspect_module(spec: BackboneSpec) -> BackboneSpec:
    """Return the spec with the digest of the module's code and weights, and its attributes."""
    if not spec.pretrained:
        raise InputError(f"pretrained=false does not apply to {spec.name}, which is used as given.")
    spec = replace(spec, arguments=_arguments(spec))
    needed = {
        name: _TRIAL_ARGUMENTS[name] for name, needs in constructor_arguments(spec).items() if needs
    }
    with seeded(0):
        module = _build(spec, needed)
    is_instance = isinstance(spec.given, nn.Module)
    has_3d = any(isinstance(layer, nn.Conv3d) for layer in module.modules())
    is_video = has_3d or hasattr(module, "num_frames")
    sampling = IMAGE_SAMPLING
    if is_video:
        frames = getattr(module, "num_frames", _VIDEO_FRAMES)
        sampling = Sampling(frames, getattr(module, "frame_stride", 0))
    input_px = getattr(module, "image_size", DEFAULT_INPUT_PX)
    if not all(isinstance(number, int) for number in (*sampling, input_px)):
        raise InputError(
            f"num_frames, frame_stride and image_size of {spec.name} must be integers."
        )
    made_of = (spec.given, module, *sorted(spec.arguments.items()))
    return replace(
        spec,
        given=module if is_instance else spec.given,  # the user may go on changing theirs
        revision=value_digest(module if is_instance else made_of),
        is_video=is_video,
        sampling=sampling,
        input_px=input_px,
        has_text=hasattr(module, "encode_text"),
    )


class UserEncoder(Encoder):
    """A module from images (n, 3, h, w), or from clips (n, 3, time, h, w), to (n, features)."""

    def __init__(self, spec: BackboneSpec, input_px: int, arguments: dict[str, int]) -> None:
        super().__init__()
        self._spec = spec
        self._input_px = input_px
        self.model: Any = _build(spec, {"in_channels": 3, **arguments})
        if spec.weights:
            load_weights(self.model, spec.weights, spec.name)

    def preprocess(self, frames: Bytes) -> Tensor:
        mean = getattr(self.model, "image_mean", _IMAGENET_MEAN)
        std = getattr(self.model, "image_std", _IMAGENET_STD)
        return normalised_squares(frames, self._input_px, mean, std)

    def _output(self, function: Any, views: Tensor) -> Tensor:
        inputs = views.transpose(1, 2) if self._spec.is_video else views[:, 0]
        output = function(inputs.contiguous())
        if not isinstance(output, Tensor):
            raise TypeError(f"it must return a tensor, not a {type(output).__name__}")
        return output

    def tokens(self, views: Tensor) -> Tensor:
        tokens = self._output(getattr(self.model, "forward_features", self.model), views)
        if tokens.ndim < 3:
            raise ValueError(
                "it gives no tokens. Give it a method forward_features that returns"
                " (n, tokens, features), or a map (n, features, ...)"
            )
        return as_tokens(tokens)

    def forward(self, views: Tensor) -> Tensor:
        features = self._output(self.model, views)
        if features.ndim < 2 or features.numel() != len(views) * features.shape[1]:
            raise ValueError(f"it must return the shape (n, features), not {tuple(features.shape)}")
        return features.flatten(1)

    def encode_text(self, texts: Sequence[str]) -> Tensor:
        return torch.as_tensor(self.model.encode_text(list(texts)))
