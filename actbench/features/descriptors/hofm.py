"""Histograms of flow's orientation and magnitude (Colque, Caetano and Schwartz, 2015)."""

import numpy as np

from actbench._utils.arrays import Array
from actbench.features.votes import polar
from actbench.features.windows import Histogram, window_descriptor

SECTORS, SPEEDS = 4, 7  # the last speed is all that passes the most
_MIN_PX, _MAX_PX = 0.1, 15


def _votes(flow: Array) -> Array:
    magnitudes, angles = polar(flow[..., 0], flow[..., 1])
    speeds = np.minimum(magnitudes * ((SPEEDS - 1) / _MAX_PX), SPEEDS - 1).astype(np.intp)
    sectors = (angles / 2 + 0.5).astype(np.intp) % SECTORS  # centred on right, down, left and up
    votes = np.zeros((*speeds.shape, SECTORS * SPEEDS), np.uint16)
    bins, counts = sectors * SPEEDS + speeds, magnitudes >= _MIN_PX
    np.put_along_axis(votes, bins[..., None], counts[..., None], axis=-1)
    return votes


DESCRIPTOR = window_descriptor(Histogram(_votes, SECTORS * SPEEDS, of_flow=True))
