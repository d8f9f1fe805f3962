"""A GPU must agree with the CPU solver before it is trusted with any flow."""

from dataclasses import replace
from functools import cache

import numpy as np

from actbench._utils.arrays import Bytes
from actbench.errors import DeviceError
from actbench.flow.cpu.solver import CpuSolver
from actbench.flow.presets import TVL1

MAX_DISTANCE_PX = 0.02
# Long runs are chaotic where motion leaves the frame, and rounding alone could fail a sound GPU.
_MAX_STEPS = 10
_SHAPE = (90, 118)  # several blocks of the kernel, and a whole number of none


def moving_pattern(height: int, width: int) -> Bytes:
    """Return three frames of a texture that shifts and shears."""
    y, x = np.mgrid[:height, :width]
    waves = np.random.default_rng(0).uniform(-0.6, 0.6, (24, 3))
    frames = []
    for time in range(3):
        moved_x = x - time * (1 + y / height)
        moved_y = y + time * x / width
        frames.append(sum(np.sin(a * moved_x + b * moved_y + 9 * phase) for a, b, phase in waves))
    return np.array(np.clip(128 + 12 * np.array(frames), 0, 255), np.uint8)


@cache
def check_gpu(preset: TVL1, device: str, shape: tuple[int, int] = _SHAPE) -> None:
    """Raise a DeviceError unless the device gives the CPU solver's flow for a small pattern."""
    preset = replace(preset, max_steps=min(preset.max_steps, _MAX_STEPS))
    frames = moving_pattern(*shape)
    wanted = np.zeros((len(frames) - 1, *shape, 2), np.float32)
    found = np.zeros_like(wanted)
    CpuSolver(preset, *shape).solve(frames, wanted)
    try:
        from actbench.flow.gpu.solver import GpuSolver

        GpuSolver(preset, *shape, device).solve(frames, found)
    except Exception as error:  # no Triton, no C compiler for it, too old a GPU, no free memory
        raise DeviceError(f"The flow kernel does not run on {device}: {error!r:.300}.") from error
    distance = np.linalg.norm(found - wanted, axis=-1).mean()
    if not distance <= MAX_DISTANCE_PX:
        raise DeviceError(f"Flow from {device} is {distance:.3f} px away from the CPU solver's.")
