import pytest
import timm
import torch

from actbench import ActbenchError
from actbench.streams.backbone import make_backbone
from actbench.streams.recipe import Recipe


def test_small_starts_from_imagenet_with_the_mean_filter_on_every_channel():
    network = make_backbone(Recipe(), 21)
    original = timm.create_model("resnet18.a1_in1k", pretrained=True)
    mean = original.conv1.weight.mean(dim=1, keepdim=True)
    assert torch.equal(network.conv1.weight, mean.expand(-1, 20, -1, -1))
    assert torch.equal(network.layer4[1].conv2.weight, original.layer4[1].conv2.weight)
    assert torch.equal(network.bn1.running_mean, original.bn1.running_mean)
    assert network(torch.zeros(2, 20, 96, 96)).shape == (2, 21)


@pytest.mark.parametrize(
    ("backbone", "cause"),
    [
        ("resnet_18", "Did you mean 'resnet18'"),
        ("vit_tiny_patch16_224", "does not take input_px=96"),
    ],
)
def test_a_backbone_that_cannot_work_is_named(backbone, cause):
    with pytest.raises(ActbenchError, match=cause):
        make_backbone(Recipe(backbone=backbone, pretrained=False), 5)
