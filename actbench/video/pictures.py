"""Sizes a decoded picture, inside the worker process or outside it."""

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2


def shrink(picture: Array, short_side_px: int | None) -> Array:
    """Return the picture with a short side of at most that length."""
    height, width = picture.shape[:2]
    if not short_side_px or short_side_px >= min(height, width):
        return picture
    scale = short_side_px / min(height, width)
    size = round(width * scale), round(height * scale)
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def to_grey(picture: Array) -> Array:
    """Return an RGB picture in grey."""
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
