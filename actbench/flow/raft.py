"""RAFT (Teed and Deng, 2020) as a flow estimator. torch is imported only when it runs."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from actbench._utils.arrays import Array, Bytes, Floats
from actbench._utils.files import weights_digest
from actbench._utils.records import NOT_IN_KEY
from actbench.errors import InputError
from actbench.flow.estimator import FlowEstimator

if TYPE_CHECKING:
    from torch import Tensor, nn

# torchvision's best for each size. They are named, as a later release may move its DEFAULT.
PUBLISHED_WEIGHTS = {"large": "C_T_SKHT_V2", "small": "C_T_V2"}
MAX_PIXELS = 1920 * 1088  # the correlation volume grows with their square, and is 5.7 GB here

_STRIDE_PX = 8
_MIN_SIDE_PX = 128  # for the four levels of its correlation pyramid
_PIXELS_PER_BATCH = 2**20


@dataclass(frozen=True)
class Raft(FlowEstimator):
    """torchvision's RAFT, in float32."""

    name = "raft"
    summary = "RAFT, a network on RGB frames, with torchvision's weights or those of a file"
    colour = True
    uses_torch = True

    weights: Annotated[str, Field(description="large, small or a file")] = field(
        default="large", metadata=NOT_IN_KEY
    )
    iterations: Annotated[int, Field(ge=1, le=100, description="Refinements of the flow")] = 12

    @cached_property
    def _weights(self) -> tuple[str, str]:
        """Where its weights come from in any process, and what identifies them."""
        if self.weights in PUBLISHED_WEIGHTS:
            return self.weights, f"{self.weights}.{PUBLISHED_WEIGHTS[self.weights]}"
        return str(Path(self.weights).expanduser().resolve()), weights_digest(self.weights)

    @property
    def key_overrides(self) -> dict[str, Any]:
        _, identity = self._weights
        return {**super().key_overrides, "weights": identity}

    def _network(self, device: str) -> "nn.Module":
        return _load_network(*self._weights, device)

    def check(self) -> None:
        self._network("cpu")

    def estimate(self, frames: Bytes, device: str) -> Array:
        return _estimate_flow(self._network(device), frames, self.iterations, device)


def _read_state(source: str) -> tuple[str, dict[str, "Tensor"]]:
    """Return the size of the network that some weights are for, and the weights."""
    from torchvision import models

    from actbench._utils.torch_utils import download_weights, read_tensors

    if source in PUBLISHED_WEIGHTS:
        weights = models.get_model_weights(f"raft_{source}")[PUBLISHED_WEIGHTS[source]]
        return source, download_weights(weights, f"RAFT {source}")
    state = read_tensors(source)
    if any(name.startswith("fnet.") for name in state):
        raise InputError(
            f"{source} is for the code of RAFT's authors, whose layers have other names."
            " Give weights for torchvision's raft_large or raft_small."
        )
    is_large = any(name.startswith("mask_predictor.") for name in state)
    return ("large" if is_large else "small"), state


@lru_cache(maxsize=16)  # one for each GPU
def _load_network(source: str, identity: str, device: str) -> "nn.Module":
    """Return RAFT with the weights `large`, `small` or those of a file, which `identity` dates."""
    import torch
    from torchvision import models

    from actbench._utils.torch_utils import load_state

    size, state = _read_state(source)
    with torch.random.fork_rng(devices=[]):  # building it would move the caller's generator
        network: nn.Module = models.get_model(f"raft_{size}")
    load_state(network, state, source, "torchvision's RAFT")
    return network.eval().to(device)


def _padding(side_px: int) -> tuple[int, int]:
    """Return the pixels to add before and after a side, so that the network takes it."""
    extra = max(-side_px % _STRIDE_PX, _MIN_SIDE_PX - side_px)
    return extra // 2, extra - extra // 2


def _estimate_flow(network: "nn.Module", frames: Bytes, iterations: int, device: str) -> Floats:
    """Return the flow (n - 1, h, w, 2) of RGB frames (n, h, w, 3), whose borders are repeated."""
    import torch
    from torch import nn

    from actbench._utils.torch_utils import to_device

    height, width = frames.shape[1:3]
    if height * width > MAX_PIXELS:
        raise InputError(f"RAFT takes frames of up to 1920x1088 px, not {width}x{height}.")
    top, bottom = _padding(height)
    left, right = _padding(width)
    images = to_device(torch.from_numpy(frames.copy()), device).permute(0, 3, 1, 2)
    images = nn.functional.pad(images / 127.5 - 1, (left, right, top, bottom), mode="replicate")
    pairs_per_batch = max(_PIXELS_PER_BATCH // images[0, 0].numel(), 1)
    flows = []
    for start in range(0, len(frames) - 1, pairs_per_batch):
        batch = images[start : start + pairs_per_batch + 1].contiguous()
        with torch.no_grad():
            refinements = network(batch[:-1], batch[1:], num_flow_updates=iterations)
        flows.append(refinements[-1][:, :, top : top + height, left : left + width])
    return np.asarray(torch.cat(flows).permute(0, 2, 3, 1).cpu().numpy())
