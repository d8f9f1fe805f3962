import torch

from actbench.methods.spatiotemporal import C3d, C3dParameters
from actbench.nn.architectures import C3dNetwork
from actbench.nn.trainer import safe_convolutions


def test_only_the_convolutions_over_too_few_frames_leave_bfloat16_and_gradients_are_sound():
    torch.manual_seed(0)
    recipe = C3dParameters(**C3d.recipes["tiny"], precision="bfloat16")
    model = C3dNetwork(recipe, 16, 3, "cpu").train()
    dtypes = {}
    for name in ("conv4b", "conv5a"):  # they see 4 frames and 2
        layer = getattr(model.body, name).conv
        layer.register_forward_hook(lambda _, __, out, name=name: dtypes.update({name: out.dtype}))
    with safe_convolutions(model):
        logits = model(torch.randint(0, 256, (4, 16, 3, 32, 32), dtype=torch.uint8))
    logits.logsumexp(dim=1).mean().backward()
    assert dtypes == {"conv4b": torch.bfloat16, "conv5a": torch.float32}
    assert all(parameter.grad.abs().max() < 100 for parameter in model.parameters())
