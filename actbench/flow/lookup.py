"""Encodes flow in whole steps by looking each vector up, which is quicker than any arithmetic."""

from collections.abc import Callable

import numpy as np

from actbench._utils.arrays import Array, Bytes
from actbench._utils.simd import kernel

# The table has the even steps from -_REACH up to _REACH, which is 32 px of a solver's flow.
_REACH = 1024
_HELD_BITS = 2 * _REACH - 2  # of a step plus _REACH
_BYTES_PER_ENTRY = 4


class LookupTable:
    """Gives the bytes that `encode` does, for int16 (..., 2). It must treat each pixel alone."""

    def __init__(self, encode: Callable[[Array], Bytes]) -> None:
        self._encode = encode
        steps = np.arange(-_REACH, _REACH, 2, dtype=np.int16)
        encoded = encode(np.stack(np.meshgrid(steps, steps), axis=-1))
        self._channels = encoded.shape[-1]
        padding = [(0, 0), (0, 0), (0, _BYTES_PER_ENTRY - self._channels)]
        self._entries = np.pad(encoded, padding).ravel().view("<u4")

    def __call__(self, steps: Array) -> Bytes:
        x, y = steps[..., 0].ravel(), steps[..., 1].ravel()
        planes = np.empty((self._channels, len(x)), np.uint8)
        if not _look_up(self._entries, x, y, planes):
            return self._encode(steps)
        return planes.T.reshape(*steps.shape[:-1], self._channels)


@kernel
def _look_up(entries: Array, x: Array, y: Array, planes: Bytes) -> bool:
    """Fill the planes (channels, pixels), unless the table lacks a vector. Return which."""
    places = np.empty(len(x), np.uint32)
    bits = 0
    for pixel in range(len(x)):
        column = x[pixel] + _REACH
        row = y[pixel] + _REACH
        bits |= column | row
        places[pixel] = (row * _REACH + column) >> 1
    if bits & ~_HELD_BITS:
        return False
    found = np.empty_like(places)
    for pixel in range(len(x)):
        found[pixel] = entries[places[pixel]]
    for channel in range(len(planes)):
        for pixel in range(len(x)):
            planes[channel, pixel] = found[pixel] >> (8 * channel)
    return True
