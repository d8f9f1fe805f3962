"""Which code computes a preset on a device."""

from typing import Protocol

from actbench.arrays import Bytes, Floats
from actbench.errors import InputError
from actbench.flow.presets import TVL1

MAX_SIDE_PX = 8192


class Solver(Protocol):
    """Solves pairs of one frame size. It holds buffers, so each thread needs its own."""

    @property
    def batch_pairs(self) -> int:
        """How many pairs it should be given at once."""

    def solve(self, frames: Bytes, out: Floats) -> None:
        """Write the flow (n - 1, h, w, 2) between consecutive grey frames (n, h, w) to `out`."""


def make_solver(preset: TVL1, height: int, width: int, device: str) -> Solver:
    if min(height, width) < 1 or max(height, width) > MAX_SIDE_PX:
        raise InputError(f"Frames must be 1 to {MAX_SIDE_PX} px a side, not {width}x{height}.")
    if device != "cpu":
        raise InputError(f"Flow is computed on the device 'cpu', not {device!r}.")
    from actbench.flow.cpu.solver import CpuSolver

    return CpuSolver(preset, height, width)
