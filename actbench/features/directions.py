"""Histograms of the direction of flow."""

import numpy as np

from actbench._utils.arrays import Array

DIRECTIONS = 8


def direction_histogram(flow: Array) -> Array:
    """Return the total magnitude in each sector, clockwise on the screen from rightwards."""
    x = flow[..., 0].ravel()
    y = flow[..., 1].ravel()
    sectors = np.rint(np.arctan2(y, x) * (DIRECTIONS / (2 * np.pi))).astype(int) % DIRECTIONS
    return np.bincount(sectors, np.hypot(x, y), DIRECTIONS).astype(np.float32)


def by_segment(histograms: Array, segments: int) -> Array:
    """Return histograms (time, bins) summed over equal spans of time, as one vector.

    It adds up to 1 unless nothing moves. A flow that straddles two spans is shared, so a short
    clip leaves none empty.
    """
    edges = np.linspace(0, len(histograms), segments + 1)
    starts = np.arange(len(histograms))
    overlaps = np.diff(np.clip(edges[:, None] - starts, 0, 1), axis=0)
    joined = (overlaps @ histograms).ravel()
    return np.asarray(joined / (joined.sum() or 1))
