"""What is done to a decoded frame: shrinking it, making it grey, and bringing 16 bits to 8.

Many 16-bit cameras fill so few levels that the high byte is black, so those levels are stretched.
"""

from collections.abc import Callable, Iterable

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.video.clip import Levels

# Gives a frame in RGB, if it is needed: at most that short a side, and whether it is to be grey.
LazyFrame = Callable[[int | None, bool], Array]

_MIN_SPAN = 2**14  # the high bytes of levels that span this much have 64 greys


def shrunk_size(width: int, height: int, short_side_px: int | None) -> tuple[int, int]:
    """Return the width and height, with a short side of at most that length."""
    scale = min(short_side_px / min(height, width), 1) if short_side_px else 1
    return round(width * scale), round(height * scale)


def shrink(picture: Array, short_side_px: int | None) -> Array:
    """Return the picture with a short side of at most that length."""
    height, width = picture.shape[:2]
    size = shrunk_size(width, height, short_side_px)
    if size == (width, height):
        return picture
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def to_grey(picture: Array) -> Array:
    """Return an RGB picture in grey."""
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)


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
