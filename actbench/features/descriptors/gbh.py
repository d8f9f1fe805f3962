"""Gradient boundary histograms (Shi, Laganière and Petriu, 2015): how gradients change in time."""

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.features.votes import ORIENTATIONS, gradients, orientation_votes
from actbench.features.windows import Histogram, window_descriptor

_BLUR_PX = 1.0  # 2 px of the whole frame


def _votes(frames: Array) -> Array:
    # All three steps are linear, so the difference can come first.
    """Return the orientation votes of the change in the blurred gradient between two frames."""
    change = cv2.GaussianBlur(frames[..., 1] - frames[..., 0], (0, 0), _BLUR_PX)
    return orientation_votes(*gradients(change), gain=256)


DESCRIPTOR = window_descriptor(Histogram(_votes, ORIENTATIONS, of_flow=False))
