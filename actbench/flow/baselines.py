"""OpenCV's Farnebäck and DIS, behind the solvers' interface."""

from dataclasses import astuple

import numpy as np

from actbench._utils.arrays import Bytes, Floats
from actbench._utils.opencv import cv2
from actbench.errors import InputError
from actbench.flow.presets import DIS, Farneback

_DIS_MIN_SIDE_PX = 32  # under this it can crash the process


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
