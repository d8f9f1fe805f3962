import pytest
import timm
import torch
from safetensors.torch import save_file

from actbench import ActbenchError
from actbench.experiment.variants import make_entries
from actbench.nn.backbone import classifier_parameters, make_backbone
from actbench.nn.recipe import Recipe
from tests.helpers import Trap


@pytest.mark.slow
def test_small_starts_from_imagenet_with_the_mean_filter_on_every_channel():
    network = make_backbone(Recipe(), 20, 21)
    original = timm.create_model(Recipe.backbone, pretrained=True)
    mean = original.conv1.weight.mean(dim=1, keepdim=True)
    assert torch.equal(network.conv1.weight, mean.expand(-1, 20, -1, -1))
    assert torch.equal(network.layer4[1].conv2.weight, original.layer4[1].conv2.weight)
    assert torch.equal(network.bn1.running_mean, original.bn1.running_mean)
    assert network(torch.zeros(2, 20, 96, 96)).shape == (2, 21)


@pytest.mark.slow
def test_the_papers_network_has_its_dropouts_and_last_layer():
    (mos,) = make_entries(["mos[paper,pretrained=false]"])
    network = make_backbone(mos.parameters, 20, 101)
    assert sum(isinstance(layer, torch.nn.Conv2d) for layer in network.features) == 13
    assert network.features[0].weight.shape == (64, 20, 3, 3)
    assert [m.p for m in network.modules() if isinstance(m, torch.nn.Dropout)] == [0.9, 0.8]
    assert network.head.fc.weight.std().item() == pytest.approx(0.001, rel=0.02)
    assert not network.head.fc.bias.any()


def test_a_transformer_takes_the_recipes_size():
    network = make_backbone(Recipe(backbone="vit_tiny_patch16_224", pretrained=False), 20, 5)
    assert network(torch.zeros(1, 20, 96, 96)).shape == (1, 5)


def test_both_classifiers_of_a_distilled_model_are_its_head():
    recipe = Recipe(
        backbone="deit_tiny_distilled_patch16_224",
        pretrained=False,
        input_px=32,
        head_deviation=0.001,
    )
    shapes = [parameter.shape for parameter in classifier_parameters(make_backbone(recipe, 3, 5))]
    assert shapes == [(5, 192), (5,)] * 2


@pytest.mark.parametrize(("name", "save"), [("w.safetensors", save_file), ("w.pth", torch.save)])
def test_weights_come_from_a_file(tmp_path, name, save):
    state = timm.create_model("resnet10t").state_dict()
    save(state, tmp_path / name)
    network = make_backbone(Recipe(backbone="resnet10t", weights=str(tmp_path / name)), 3, 5)
    assert torch.equal(network.conv1[0].weight, state["conv1.0.weight"])
    with pytest.raises(ActbenchError, match="not the weights of resnet18"):
        make_backbone(Recipe(weights=str(tmp_path / name)), 3, 5)


def test_a_file_of_weights_runs_no_code(tmp_path):
    torch.save({"conv1.weight": Trap(tmp_path / "sprung")}, tmp_path / "w.pth")
    with pytest.raises(ActbenchError, match="could run code"):
        make_backbone(Recipe(weights=str(tmp_path / "w.pth")), 3, 5)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("backbone", "cause"),
    [
        ("resnet_18", "Did you mean 'resnet18'"),
        ("hf-hub:someone/model", "Unknown timm backbone"),
        ("resnet18.nothing", "Cannot load the backbone"),
        ("inception_v3", "does not take input_px=32"),
    ],
)
def test_a_backbone_that_cannot_work_is_named(backbone, cause):
    with pytest.raises(ActbenchError, match=cause):
        make_backbone(Recipe(backbone=backbone, pretrained=False, input_px=32), 20, 5)
