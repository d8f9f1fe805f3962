"""Histograms of flow's orientation and magnitude (Colque, Caetano and Schwartz, 2015)."""

import numpy as np

from actbench._utils.arrays import Array
from actbench.features.votes import polar
from actbench.features.windows import Histogram, window_descriptor

SECTORS = 4
SPEEDS = 7  # the last is for all flow over _MAX_PX
_MIN_PX = 0.1
_MAX_PX = 15


def _votes(flow: Array) -> Array:
    """Return one vote for each moving pixel, in the bin of its sector and speed."""
    magnitudes, angles = polar(flow[..., 0], flow[..., 1])
    speeds = np.minimum(magnitudes * ((SPEEDS - 1) / _MAX_PX), SPEEDS - 1).astype(np.intp)
    sectors = (angles / 2 + 0.5).astype(np.intp) % SECTORS  # centred on right, down, left and up
    votes = np.zeros((*speeds.shape, SECTORS * SPEEDS), np.uint16)
    bins = sectors * SPEEDS + speeds
    counts = magnitudes >= _MIN_PX
    np.put_along_axis(votes, bins[..., None], counts[..., None], axis=-1)
    return votes


DESCRIPTOR = window_descriptor(Histogram(_votes, SECTORS * SPEEDS, of_flow=True))
