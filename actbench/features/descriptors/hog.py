"""Histograms of oriented gradients (Laptev et al., 2008)."""

from actbench._utils.arrays import Array
from actbench.features.votes import ORIENTATIONS, gradients, orientation_votes
from actbench.features.windows import Histogram, window_descriptor


def _votes(frames: Array) -> Array:
    """Return the orientation votes of the first frame's gradient."""
    return orientation_votes(*gradients(frames[..., 0]), gain=128)


HISTOGRAM = Histogram(_votes, ORIENTATIONS, of_flow=False)
DESCRIPTOR = window_descriptor(HISTOGRAM)
