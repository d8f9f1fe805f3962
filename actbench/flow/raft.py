"""RAFT (Teed and Deng, 2020) as a flow estimator. torch is imported only when it runs."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from actbench._utils.arrays import Array, Bytes
from actbench._utils.records import NOT_IN_KEY, weights_digest
from actbench.flow.estimator import FlowEstimator

if TYPE_CHECKING:
    from torch import nn

# torchvision's best for each size. They are named, as a later release may move its DEFAULT.
PUBLISHED_WEIGHTS = {"large": "C_T_SKHT_V2", "small": "C_T_V2"}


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
        from actbench.flow.raft_network import load_network

        return load_network(*self._weights, device)

    def check(self) -> None:
        self._network("cpu")

    def estimate(self, frames: Bytes, device: str) -> Array:
        from actbench.flow.raft_network import estimate_flow

        return estimate_flow(self._network(device), frames, self.iterations, device)
