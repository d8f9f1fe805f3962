"""Flow as colours."""

import numpy as np

from actbench._utils.arrays import Bytes, Floats
from actbench._utils.opencv import cv2


def colour_wheel(flow: Floats, bound_px: float) -> Bytes:
    """Return flow as RGB. Hue is the direction, with red for right, and saturation the speed."""
    x = flow[..., 0]
    y = flow[..., 1]
    hue = np.degrees(np.arctan2(y, x)) % 360
    saturation = np.minimum(np.hypot(x, y) / bound_px, 1)
    hsv = np.stack([hue, saturation, np.ones_like(hue)], axis=-1).astype(np.float32)
    return np.asarray(255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB) + 0.5, np.uint8)
