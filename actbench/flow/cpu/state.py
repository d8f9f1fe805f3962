"""How the solver's fields lie in memory.

A level's state is float32 (height + 1, FIELDS, stride). Row 0, and the columns past the image,
stay zero: they are the dual fields "outside", so no kernel has a branch for borders.
"""

import math

import numpy as np

from actbench._utils.arrays import Floats
from actbench._utils.simd import LANES

# The flow; its duals times theta; the warped gradient g; the residual's constant; -1 / |g|^2.
U, V, PUX, PUY, PVX, PVY, GX, GY, CONSTANT, SCALE = range(10)
FIELDS = 10

_CACHE_LINE_BYTES = 64


def aligned_zeros(*shape: int) -> Floats:
    size = math.prod(shape)
    buffer = np.zeros(size + _CACHE_LINE_BYTES, np.float32)
    skip = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[skip : skip + size].reshape(shape)


def new_state(height: int, width: int) -> Floats:
    return aligned_zeros(height + 1, FIELDS, (width // LANES + 1) * LANES)
