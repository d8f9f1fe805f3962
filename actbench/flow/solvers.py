"""Which solver computes a flow on which device, and the solvers that wrap other code."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import astuple, replace
from itertools import cycle, islice
from typing import Protocol

import numpy as np

from actbench._utils.arrays import Bytes, Floats
from actbench._utils.opencv import cv2
from actbench._utils.progress import Reporter
from actbench.errors import ActbenchError, DeviceError, InputError
from actbench.flow.estimator import FlowEstimator
from actbench.flow.gpu import SOLVERS_PER_GPU
from actbench.flow.presets import DIS, TVL1, Farneback, Preset
from actbench.parallel.devices import check_device, core_count, device_lock, devices, torch_devices

_DIS_MIN_SIDE_PX = 32  # under this it can crash the process


class Solver(Protocol):
    """Solves pairs of one frame size. It holds buffers, so each thread needs its own."""

    @property
    def batch_pairs(self) -> int:
        """Return how many pairs it should be given at once."""

    def solve(self, frames: Bytes, out: Floats) -> None:
        """Write the flow (n - 1, h, w, 2) between consecutive frames (n, h, w[, 3]) to `out`."""


def reads_colour(preset: Preset | FlowEstimator) -> bool:
    """Return whether its solver takes RGB frames, and not grey ones."""
    return isinstance(preset, FlowEstimator) and preset.colour


def solver_devices(preset: Preset | FlowEstimator, choice: str, reporter: Reporter) -> list[str]:
    """Return the devices to compute a preset on. Every GPU among them has passed its check."""
    check_device(choice)
    if isinstance(preset, FlowEstimator):
        preset.check()
        return torch_devices(choice, reporter) if preset.uses_torch else ["cpu"]
    if not isinstance(preset, TVL1):
        if choice.startswith("cuda"):
            raise InputError(f"{preset.key_name} flow runs on the CPU only.")
        return ["cpu"]
    chosen = devices(choice, reporter)
    if chosen == ["cpu"]:
        return chosen
    from actbench.flow.gpu.check import check_gpu

    passed = []
    for device in chosen:
        try:
            check_gpu(preset, device)
            passed.append(device)
        except DeviceError as error:
            if choice != "auto":
                raise DeviceError(f"{error} Use the device 'cpu'.") from error
            reporter.note(f"{error} Going on without it.")
    return passed or ["cpu"]


def worker_devices(chosen: Sequence[str], workers: int | None = None) -> list[str]:
    """Return the device of each worker, by default for as many as keep the devices busy.

    Beside GPUs, half of the cores solve. The others decode and compress for the GPUs.
    """
    gpus = [device for device in chosen if device != "cpu"]
    if not gpus:
        return ["cpu"] * (workers or core_count())
    usual = gpus * SOLVERS_PER_GPU
    if "cpu" in chosen:
        usual += ["cpu"] * (core_count() // 2)
    return list(islice(cycle(usual), workers or len(usual)))


def thread_count(chosen: Sequence[str]) -> int:
    """Return how many solvers keep these devices busy."""
    return len(worker_devices(chosen))


def make_solver(preset: Preset | FlowEstimator, height: int, width: int, device: str) -> Solver:
    """Return a solver for frames of that size. A kernel is slow to import, so only one is."""
    if isinstance(preset, FlowEstimator):
        return EstimatorSolver(preset, device)
    if isinstance(preset, Farneback):
        return FarnebackSolver(preset)
    if isinstance(preset, DIS):
        return DisSolver(preset, height, width)
    if preset.half_size:
        return HalfSizeSolver(preset, height, width, device)
    if device == "cpu":
        from actbench.flow.cpu.solver import CpuSolver

        return CpuSolver(preset, height, width)
    from actbench.flow.gpu.solver import GpuSolver

    return GpuSolver(preset, height, width, device)


class HalfSizeSolver:
    """Solves TV-L1 on any device for frames of half the size, and enlarges the flow."""

    def __init__(self, preset: TVL1, height: int, width: int, device: str) -> None:
        self._shape = math.ceil(height / 2), math.ceil(width / 2)
        self._solver = make_solver(replace(preset, half_size=False), *self._shape, device)
        self.batch_pairs = self._solver.batch_pairs

    def solve(self, frames: Bytes, out: Floats) -> None:
        small = np.empty((len(out), *self._shape, 2), np.float32)
        self._solver.solve(np.stack([cv2.pyrDown(frame) for frame in frames]), small)
        small *= 2
        for source, target in zip(small, out, strict=True):
            cv2.pyrUp(source, target, dstsize=target.shape[1::-1])


class FarnebackSolver:
    """Computes flow by polynomial expansion (Farnebäck, 2003)."""

    batch_pairs = 8

    def __init__(self, preset: Farneback) -> None:
        self._arguments = (*astuple(preset), 0)  # the last is OpenCV's flags

    def solve(self, frames: Bytes, out: Floats) -> None:
        for index, flow in enumerate(out):
            cv2.calcOpticalFlowFarneback(frames[index], frames[index + 1], flow, *self._arguments)


class DisSolver:
    """Computes flow by Dense Inverse Search (Kroeger et al., 2016)."""

    batch_pairs = 8

    def __init__(self, preset: DIS, height: int, width: int) -> None:
        if min(height, width) < _DIS_MIN_SIDE_PX:
            raise InputError(f"DIS needs {_DIS_MIN_SIDE_PX} px a side, not {width}x{height}.")
        self._dis = cv2.DISOpticalFlow.create(preset.quality)

    def solve(self, frames: Bytes, out: Floats) -> None:
        frames = np.ascontiguousarray(frames)
        for index in range(len(out)):
            # An output array would be taken as the flow to start from.
            out[index] = self._dis.calc(frames[index], frames[index + 1], None)  # type: ignore[call-overload]


class EstimatorSolver:
    """An estimator behind the solvers' interface, which checks what it returns."""

    batch_pairs = 8

    def __init__(self, estimator: FlowEstimator, device: str) -> None:
        self._estimator = estimator
        self._device = device

    def solve(self, frames: Bytes, out: Floats) -> None:
        estimator = self._estimator
        with device_lock(self._device) if estimator.uses_torch else nullcontext():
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
