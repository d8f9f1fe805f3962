"""The base class of flow estimators other than the presets: RAFT, and users' own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from actbench._utils.arrays import Array, Bytes


@dataclass(frozen=True)
class FlowEstimator(ABC):
    """A way to compute flow. Its fields, its version and its code make its cache key.

    A subclass implements `estimate`. If it has settings, it is a frozen dataclass whose fields have
    defaults, and a user sets them as in `NAME[KEY=VALUE]`.

    Attributes:
        name: What a user calls it. By default it comes from the class's name.
        summary: One line for `actbench list`.
        version: Raise it when the flow changes though the code does not, as with new weights.
        colour: Whether `estimate` gets RGB frames, and not grey ones.
        uses_torch: Whether it gets GPUs, with one call at a time on each. Otherwise it runs on the
            CPU, and several threads may call `estimate` at once.

    Example:
        >>> import numpy as np
        >>> from actbench.plugin import FlowEstimator
        >>> class Still(FlowEstimator):
        ...     def estimate(self, frames, device):
        ...         return np.zeros((len(frames) - 1, *frames.shape[1:3], 2))
        >>> actbench.optical_flow(np.zeros((3, 32, 48), np.uint8), Still).shape
        (2, 32, 48, 2)
    """

    name: ClassVar[str]
    summary: ClassVar[str] = ""
    version: ClassVar[int] = 1
    colour: ClassVar[bool] = False
    uses_torch: ClassVar[bool] = False

    @abstractmethod
    def estimate(self, frames: Bytes, device: str) -> Array:
        """Return the flow between consecutive frames.

        Args:
            frames: A few frames as uint8, grey (n, h, w) or, with `colour`, RGB (n, h, w, 3).
            device: torch's name of the device to use.

        Returns:
            Finite numbers (n - 1, h, w, 2): x then y, in pixels.
        """

    def check(self) -> None:  # noqa: B027
        """Raise an `InputError` if it cannot run. This is called before any video is decoded."""

    @property
    def key_name(self) -> str:
        """What stands for its class in a cache key."""
        return self.name

    @property
    def key_overrides(self) -> dict[str, Any]:
        """What its cache key holds besides its fields."""
        return {"version": self.version}
