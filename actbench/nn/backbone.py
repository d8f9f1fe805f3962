"""A timm model set up for training: its first layer widened to stacked flow, and a new head."""

from typing import Any

import timm
import torch
from torch import nn

from actbench.encoders.timm_models import check_input_size, create_model
from actbench.errors import InputError
from actbench.nn.recipe import Recipe


def make_backbone(recipe: Recipe, channels: int, class_count: int) -> nn.Module:
    """Return the recipe's model, from images (n, channels, px, px) to logits (n, class_count)."""
    model: nn.Module = create_model(
        recipe.backbone,
        pretrained=recipe.pretrained,
        weights=recipe.weights,
        input_px=recipe.input_px,
        num_classes=class_count,
        drop_rate=recipe.dropout,
    )
    if channels != 3:
        _widen_first_convolution(model, recipe, channels)
    if isinstance(model, timm.models.VGG):
        model.pre_logits.drop.p = recipe.hidden_dropout
    if recipe.head_deviation:
        for parameter in classifier_parameters(model):
            is_bias = parameter.ndim == 1
            nn.init.normal_(parameter, std=0.0 if is_bias else recipe.head_deviation)
    check_input_size(model, recipe.backbone, channels=channels, input_px=recipe.input_px)
    return model


def classifier_parameters(model: Any) -> list[nn.Parameter]:
    """Return the parameters of a timm model's last layer. A distilled model has two such layers."""
    classifier = model.get_classifier()
    layers = classifier if isinstance(classifier, tuple) else (classifier,)
    return [parameter for layer in layers for parameter in layer.parameters()]


def _widen_first_convolution(model: nn.Module, recipe: Recipe, channels: int) -> None:
    """Make the model take `channels`. Each starts as the mean RGB filter (Wang et al., 2015)."""
    first = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d)), None)
    if first is None or first.in_channels != 3:
        raise InputError(
            f"The backbone {recipe.backbone} does not start with a convolution over RGB."
        )
    if recipe.pretrained or recipe.weights:
        weight = first.weight.detach().mean(dim=1, keepdim=True).repeat(1, channels, 1, 1)
    else:
        weight = torch.empty(first.out_channels, channels, *first.kernel_size)
        nn.init.kaiming_normal_(weight)
    first.in_channels = channels
    first.weight = nn.Parameter(weight)
