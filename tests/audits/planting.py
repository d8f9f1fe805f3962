"""Copies of a clip, edited as uploads are."""

import cv2
import numpy as np

from tests.videos import encode_video


def _rescaled(frames, random):
    scale = random.uniform(0.5, 1.5)
    return np.stack([cv2.resize(frame, None, fx=scale, fy=scale) for frame in frames])


def _trimmed(frames, random):
    """A half to three quarters of it."""
    count = max(round(len(frames) * random.uniform(0.5, 0.75)), 2)
    start = random.integers(len(frames) - count + 1)
    return frames[start : start + count]


def _cropped(frames, random):
    """Up to 8% off each edge."""
    height, width = frames.shape[1:3]
    top, bottom, left, right = (
        random.uniform(0.02, 0.08, 4) * [height, height, width, width]
    ).astype(int)
    return frames[:, top : height - bottom, left : width - right]


def _mirrored(frames, random):
    return frames[:, :, ::-1]


EDITS = {
    "re-encoded": [],
    "rescaled": [_rescaled],
    "trimmed": [_trimmed],
    "cropped": [_cropped],
    "mirrored": [_mirrored],
    "all at once": [_trimmed, _cropped, _mirrored, _rescaled],
}


def plant(frames, edit, path, seed=0):
    """Every copy is also encoded again, at a low quality."""
    random = np.random.default_rng(seed)
    for change in EDITS[edit]:
        frames = change(frames, random)
    height, width = frames.shape[1:3]
    even = np.ascontiguousarray(frames[:, : height // 2 * 2, : width // 2 * 2])
    return encode_video(path, even, encoder={"crf": "32", "preset": "ultrafast"})
