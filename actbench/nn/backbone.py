"""Image networks from timm, and their first layer widened to stacked flow."""

from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn

from actbench.errors import ActbenchError, InputError, lookup
from actbench.nn.recipe import Recipe


def load_network(name: str, pretrained: bool, weights: str, input_px: int, **options: Any) -> Any:
    """Only timm's own architectures are built, and a file of weights gives only tensors."""
    architecture = name.partition(".")[0]
    lookup(dict.fromkeys(timm.list_models()), architecture, "timm backbone")
    if weights:
        options["pretrained_cfg_overlay"] = {
            "file": str(Path(weights).expanduser()),
            "custom_load": False,
        }
    try:
        config = timm.get_pretrained_cfg(name)
        if config and config.fixed_input_size:
            options["img_size"] = input_px
        return timm.create_model(name, pretrained=pretrained or bool(weights), **options)
    except Exception as error:  # the hub's client and the file readers raise many kinds
        if weights:
            raise InputError(
                f"{weights} is not the weights of {name}, in safetensors or as plain torch"
                f" tensors ({type(error).__name__})."
            ) from error
        raise ActbenchError(
            f"Cannot load the backbone {name}: {error}\nPretrained weights come from"
            " huggingface.co on first use. Offline, give a file with --set weights=FILE."
        ) from error


def check_input(network: nn.Module, name: str, channels: int, input_px: int) -> None:
    try:
        with torch.no_grad():
            network.eval()(torch.zeros(1, channels, input_px, input_px))
    except (AssertionError, RuntimeError) as error:
        raise InputError(
            f"The backbone {name} does not take input_px={input_px}: {error}"
        ) from error


def _widen(network: nn.Module, name: str, channels: int, pretrained: bool) -> None:
    first = next((layer for layer in network.modules() if isinstance(layer, nn.Conv2d)), None)
    if first is None or first.in_channels != 3:
        raise InputError(f"The backbone {name} does not start with a convolution over RGB.")
    first.in_channels = channels
    if pretrained:
        weight = first.weight.detach().mean(dim=1, keepdim=True).repeat(1, channels, 1, 1)
    else:
        weight = torch.empty(first.out_channels, channels, *first.kernel_size)
        nn.init.kaiming_normal_(weight)
    first.weight = nn.Parameter(weight)


def make_backbone(recipe: Recipe, channels: int, class_count: int) -> nn.Module:
    name = recipe.backbone
    network = load_network(
        *(name, recipe.pretrained, recipe.weights, recipe.input_px),
        num_classes=class_count,
        drop_rate=recipe.dropout,
    )
    if channels != 3:
        _widen(network, name, channels, recipe.pretrained or bool(recipe.weights))
    if isinstance(network, timm.models.VGG):
        network.pre_logits.drop.p = recipe.hidden_dropout
    if recipe.head_deviation:
        for parameter in network.get_classifier().parameters():
            nn.init.normal_(parameter, std=recipe.head_deviation * (parameter.ndim > 1))
    check_input(network, name, channels, recipe.input_px)
    return network  # type: ignore[no-any-return]
