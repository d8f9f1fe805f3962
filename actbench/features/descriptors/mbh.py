"""Motion boundary histograms (Dalal, Triggs and Schmid, 2006): gradients of each flow component."""

from functools import partial

from actbench._utils.arrays import Array
from actbench.features.votes import ORIENTATIONS, gradients, orientation_votes
from actbench.features.windows import Histogram, window_descriptor


def _votes(component: int, flow: Array) -> Array:
    return orientation_votes(*gradients(flow[..., component]), gain=2048)


DESCRIPTOR = window_descriptor(*(Histogram(partial(_votes, c), ORIENTATIONS, True) for c in (0, 1)))
