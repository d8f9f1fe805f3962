"""An image network from timm, with its first layer widened to stacked flow."""

import timm
import torch
from torch import nn

from actbench.errors import ActbenchError, InputError, lookup
from actbench.streams.recipe import Recipe


def make_backbone(recipe: Recipe, class_count: int) -> nn.Module:
    name = recipe.backbone
    lookup(dict.fromkeys(timm.list_models()), name.partition(".")[0], "timm backbone")
    try:
        network: nn.Module = timm.create_model(
            name, pretrained=recipe.pretrained, num_classes=class_count, drop_rate=recipe.dropout
        )
    except Exception as error:  # the hub's client raises many kinds
        raise ActbenchError(
            f"Cannot load the backbone {name}: {error}\nPretrained weights come from"
            " huggingface.co on first use. Offline, copy its cache here or use --recipe tiny."
        ) from error
    first = next((layer for layer in network.modules() if isinstance(layer, nn.Conv2d)), None)
    if first is None or first.in_channels != 3:
        raise InputError(f"The backbone {name} does not start with a convolution over RGB.")
    first.in_channels = 2 * recipe.flows
    if recipe.pretrained:
        weight = first.weight.detach().mean(dim=1, keepdim=True).repeat(1, first.in_channels, 1, 1)
    else:
        weight = torch.empty(first.out_channels, first.in_channels, *first.kernel_size)
        nn.init.kaiming_normal_(weight)
    first.weight = nn.Parameter(weight)
    try:
        with torch.no_grad():
            network.eval()(torch.zeros(1, first.in_channels, recipe.input_px, recipe.input_px))
    except (AssertionError, RuntimeError) as error:
        raise InputError(
            f"The backbone {name} does not take input_px={recipe.input_px}: {error}"
        ) from error
    return network
