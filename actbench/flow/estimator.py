"""The base class of flow estimators other than the presets: RAFT, and users' own."""

import threading
from abc import ABC, abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from actbench._utils.arrays import Array, Bytes, Floats
from actbench.errors import ActbenchError

_device_locks: dict[str, threading.Lock] = {}


@dataclass(frozen=True)
class FlowEstimator(ABC):
    """A way to compute flow. Its fields, its version and its code make its cache key.

    A subclass implements `estimate`. If it has settings, it is a frozen dataclass with defaults.
    """

    name: ClassVar[str]
    summary: ClassVar[str] = ""
    version: ClassVar[int] = 1
    colour: ClassVar[bool] = False  # whether it reads RGB frames, and not grey ones
    uses_torch: ClassVar[bool] = False  # whether it gets GPUs, and one call at a time on each

    @abstractmethod
    def estimate(self, frames: Bytes, device: str) -> Array:
        """Return the flow (n - 1, h, w, 2) between consecutive frames: x then y, in pixels.

        Args:
            frames: A few frames as uint8, grey (n, h, w) or, with `colour`, RGB (n, h, w, 3).
            device: torch's name of the device to use.
        """

    def check(self) -> None:  # noqa: B027
        """Raise an `InputError` if it cannot run. This is called before any video is decoded."""

    @property
    def key_name(self) -> str:
        return self.name

    @property
    def key_overrides(self) -> dict[str, Any]:
        return {"version": self.version}


class EstimatorSolver:
    """An estimator behind the solvers' interface, which checks what it returns."""

    batch_pairs = 8

    def __init__(self, estimator: FlowEstimator, device: str) -> None:
        self._estimator = estimator
        self._device = device

    def solve(self, frames: Bytes, out: Floats) -> None:
        estimator = self._estimator
        # torch uses every core in one call, and MPS aborts the process when two threads use it.
        lock = _device_locks.setdefault(self._device, threading.Lock())
        with lock if estimator.uses_torch else nullcontext():
            flow = np.asarray(estimator.estimate(frames, self._device))
        if flow.shape != out.shape:
            raise ActbenchError(
                f"For frames of the shape {frames.shape}, the flow estimator {estimator.name}"
                f" must return the shape {out.shape}, and it gave {flow.shape}."
            )
        if not np.isfinite(flow).all():
            raise ActbenchError(
                f"The flow estimator {estimator.name} gave flow that is not finite."
            )
        out[:] = flow
