"""A flow estimator of your own: `actbench prepare mine --flow "deep.py:Deep[blur_px=0.5]"`."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from actbench.plugin import FlowEstimator


@dataclass(frozen=True)
class Deep(FlowEstimator):
    summary = "DeepFlow, on smoothed frames"
    blur_px: float = 0.8

    def estimate(self, frames: np.ndarray, device: str) -> list[np.ndarray]:
        solver = cv2.optflow.createOptFlow_DeepFlow()
        smooth = [cv2.GaussianBlur(frame, (0, 0), self.blur_px) for frame in frames]
        return [solver.calc(first, second, None) for first, second in pairwise(smooth)]
