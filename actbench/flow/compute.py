"""Flow for frames in memory."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from actbench.arrays import Bytes, Floats
from actbench.errors import InputError
from actbench.flow.presets import DEFAULT_PRESET, get_preset
from actbench.flow.solvers import make_solver
from actbench.machine import core_count
from actbench.opencv import cv2


def optical_flow(
    frames: Bytes, preset: str = DEFAULT_PRESET, device: str = "cpu", threads: int | None = None
) -> Floats:
    """The flow between consecutive frames: float32 (n - 1, h, w, 2), x then y, in pixels.

    `frames` is uint8, grey (n, h, w) or RGB (n, h, w, 3). `threads` defaults to all cores, and
    does not change the result.
    """
    parameters = get_preset(preset)
    frames = np.asarray(frames)
    if frames.dtype != np.uint8 or frames.ndim < 3 or frames.shape[3:] not in ((), (3,)):
        raise InputError(
            "Frames must be uint8 with the shape (n, h, w) or (n, h, w, 3),"
            f" not {frames.dtype} {frames.shape}."
        )
    if len(frames) < 2:
        raise InputError(f"Flow needs at least 2 frames, not {len(frames)}.")
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}.")
    pairs, height, width = len(frames) - 1, frames.shape[1], frames.shape[2]
    threads = threads or core_count()
    spare = [make_solver(parameters, height, width, device)]
    batch = min(spare[0].batch_pairs, -(-pairs // threads))
    flow = np.empty((pairs, height, width, 2), np.float32)
    local = threading.local()

    def solve(start: int) -> None:
        if not hasattr(local, "solver"):
            local.solver = make_solver(parameters, height, width, device)
        grey = frames[start : start + batch + 1]
        if grey.ndim == 4:
            grey = np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in grey])
        local.solver.solve(grey, flow[start : start + batch])

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(solve, range(0, pairs, batch)))
    return flow
