"""Motion boundary histograms (Dalal, Triggs and Schmid, 2006): gradients of each flow component."""

from functools import partial

from actbench._utils.arrays import Array
from actbench.features.votes import ORIENTATIONS, gradients, orientation_votes
from actbench.features.windows import Histogram, window_descriptor


def _votes(component: int, flow: Array) -> Array:
    """Return the orientation votes of the gradient of one component of the flow."""
    return orientation_votes(*gradients(flow[..., component]), gain=2048)


DESCRIPTOR = window_descriptor(
    Histogram(partial(_votes, 0), ORIENTATIONS, of_flow=True),
    Histogram(partial(_votes, 1), ORIENTATIONS, of_flow=True),
)
