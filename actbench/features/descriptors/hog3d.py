"""Space-time gradients, binned by a dodecahedron's faces (Kläser, Marszałek and Schmid, 2008)."""

import math
from itertools import product

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench._utils.simd import kernel
from actbench.features.votes import gradients
from actbench.features.windows import Histogram, window_descriptor

_GOLDEN = (1 + math.sqrt(5)) / 2
_CORNERS = [
    np.roll([0, a, b * _GOLDEN], turn) for turn, a, b in product(range(3), (1, -1), (1, -1))
]
NORMALS = (np.array(_CORNERS) / math.hypot(1, _GOLDEN)).astype(np.float32)  # (12, 3): x, y, t
_NEIGHBOUR = 1 / math.sqrt(5)  # the cosine between adjacent faces, so a normal has one bin
_SUB_BLOCK_PX = 3
_GAIN = 128


@kernel
def _project(across: Array, down: Array, onward: Array, normals: Array, votes: Array) -> None:
    """Write each pixel's gradient to `votes`, shared among the faces that it points at."""
    shares = np.empty(len(normals), np.float32)
    for y in range(votes.shape[0]):
        for x in range(votes.shape[1]):
            a = across[y, x]
            b = down[y, x]
            c = onward[y, x]
            length = math.sqrt(a * a + b * b + c * c)
            energy = 1e-12
            for k in range(len(normals)):
                along = a * normals[k, 0] + b * normals[k, 1] + c * normals[k, 2]
                shares[k] = max(along - _NEIGHBOUR * length, 0)
                energy += shares[k] ** 2
            scale = _GAIN * length / math.sqrt(energy)
            for k in range(len(normals)):
                votes[y, x, k] = int(shares[k] * scale + 0.5)


def _votes(frames: Array) -> Array:
    """Return the votes of the space-time gradient between two frames."""
    first, second = cv2.split(cv2.blur(frames, (_SUB_BLOCK_PX, _SUB_BLOCK_PX)))
    votes = np.empty((*first.shape, len(NORMALS)), np.uint16)
    # The mean of the two frames, and half of a difference over 2 px.
    _project(*gradients((first + second) / 4), second - first, NORMALS, votes)
    return votes


DESCRIPTOR = window_descriptor(Histogram(_votes, len(NORMALS), of_flow=False))
