"""Each pixel's contribution to a histogram."""

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench._utils.simd import kernel

ORIENTATIONS = 8
MAX_VOTE = 65535.0  # votes are uint16


def gradients(image: Array) -> tuple[Array, Array]:
    """Return the image's gradients across and down, by the filter [-1, 0, 1]."""
    across, down = (
        cv2.Sobel(image, cv2.CV_32F, *order, ksize=1, borderType=cv2.BORDER_REPLICATE)
        for order in ((1, 0), (0, 1))
    )
    return across, down


def polar(x: Array, y: Array) -> tuple[Array, Array]:
    """Return magnitudes, and angles in bins from 0 to 8, clockwise on the screen from right."""
    magnitudes, angles = cv2.cartToPolar(np.ascontiguousarray(x), np.ascontiguousarray(y))
    return magnitudes, angles * np.float32(ORIENTATIONS / (2 * np.pi))


@kernel
def _split_votes(magnitudes: Array, angles: Array, gain: float, votes: Array) -> None:
    for y in range(votes.shape[0]):
        for x in range(votes.shape[1]):
            lower = int(angles[y, x])
            vote = min(magnitudes[y, x] * gain, MAX_VOTE)
            upper_share = angles[y, x] - lower
            votes[y, x, lower % ORIENTATIONS] = int(vote * (1 - upper_share) + 0.5)
            votes[y, x, (lower + 1) % ORIENTATIONS] = int(vote * upper_share + 0.5)


def orientation_votes(x: Array, y: Array, gain: float) -> Array:
    """Return uint16 (h, w, 8): each magnitude times `gain`, shared by the two nearest bins."""
    votes = np.zeros((*x.shape, ORIENTATIONS), np.uint16)
    _split_votes(*polar(x, y), float(gain), votes)
    return votes
