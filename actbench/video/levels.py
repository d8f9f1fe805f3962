"""Brings 16-bit frames to 8 bits. Many cameras fill so few levels that the high byte is black."""

from collections.abc import Iterable

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.video.clip import Levels

_MIN_SPAN = 2**14  # the high bytes of levels that span this much have 64 greys


def dim_levels(frames: Iterable[Array]) -> Levels | None:
    """Return the darkest and brightest of 16-bit frames, or None if their high bytes will do."""
    black, white = 2**16, 0
    for frame in frames:
        smooth = cv2.medianBlur(frame, 3)  # so that a sensor's hot and dead pixels do not count
        black = min(black, int(smooth.min()))
        white = max(white, int(smooth.max()))
        if white - black >= _MIN_SPAN:
            return None
    return Levels(black, white) if black < white else None


def stretched(frame: Array, levels: Levels) -> Array:
    """Return a 16-bit frame, grey or RGB, as uint8 RGB in which the levels span 0 to 255."""
    scaled = (frame.astype(np.float32) - levels.black) * (255 / (levels.white - levels.black))
    picture = np.clip(np.rint(scaled), 0, 255).astype(np.uint8)
    return np.dstack([picture] * 3) if picture.ndim == 2 else picture
