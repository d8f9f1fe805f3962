"""Which frames of a video, and which part of each, a frozen encoder sees."""

import numpy as np

from actbench._utils.arrays import Array, nearest_indices


def clip_indices(length: int, *, frames: int, stride: int, clips: int) -> Array:
    """Return the frame numbers (clips, frames) of evenly placed clips in a video of that length.

    With a stride of 0, or in a video that is too short for it, each clip spreads over the whole
    video, and the clips take turns.
    """
    span = (frames - 1) * stride + 1
    if not stride or span > length:
        return nearest_indices(length, frames * clips).reshape(frames, clips).T
    starts = nearest_indices(length - span + 1, clips)
    offsets = stride * np.arange(frames)
    return starts[:, None] + offsets


def spatial_crops(frames: Array, count: int) -> list[Array]:
    """Return frames (time, h, w, 3) whole, or as `count` squares along the longer side."""
    if count == 1:
        return [frames]
    height, width = frames.shape[1:3]
    side = min(height, width)
    crops = []
    for number in range(count):
        top = (height - side) * number // (count - 1)
        left = (width - side) * number // (count - 1)
        crops.append(frames[:, top : top + side, left : left + side].copy())
    return crops
