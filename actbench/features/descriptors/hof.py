"""Histograms of optical flow (Laptev et al., 2008)."""

from actbench._utils.arrays import Array
from actbench.features.votes import ORIENTATIONS, orientation_votes
from actbench.features.windows import Histogram, window_descriptor


def _votes(flow: Array) -> Array:
    """Return the orientation votes of the flow."""
    return orientation_votes(flow[..., 0], flow[..., 1], gain=1024)


HISTOGRAM = Histogram(_votes, ORIENTATIONS, of_flow=True)
DESCRIPTOR = window_descriptor(HISTOGRAM)
