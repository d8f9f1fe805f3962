import copy

import pytest
import torch
from torch import nn

from actbench.nn.backbone import SmallMapConv2d, use_matrix_products


@pytest.mark.parametrize("size", [(3, 3), (9, 5), (4, 6)])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 3, "padding": 1, "bias": False},
        {"kernel_size": 3, "padding": 1, "stride": 2},
        {"kernel_size": 1, "stride": 2},
        {"kernel_size": (2, 3), "padding": (0, 2), "stride": (3, 1)},
        {"kernel_size": (3, 5), "padding": "same"},
    ],
)
def test_the_product_has_the_convolutions_values_and_gradients(options, size):
    torch.manual_seed(0)
    plain = nn.Conv2d(4, 5, **options)
    use_matrix_products(product := copy.deepcopy(plain))
    maps = torch.randn(2, 4, *size, requires_grad=True)
    found = []
    for layer in (plain, product):
        output = layer(maps)
        gradients = torch.autograd.grad(output.square().sum(), [maps, *layer.parameters()])
        found.append([output, *gradients])
    assert "Convolution" not in found[1][0].grad_fn.name()
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


def test_other_kinds_of_convolution_are_left_alone():
    others = [{"groups": 2}, {"dilation": 2}, {"padding": 1, "padding_mode": "reflect"}]
    network = nn.Sequential(*(nn.Conv2d(4, 4, 3, **options) for options in [{}, *others]))
    use_matrix_products(network)
    assert [type(layer) for layer in network] == [SmallMapConv2d, *[nn.Conv2d] * 3]
