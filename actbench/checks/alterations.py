"""The ways to alter a clip. Each maps uint8 RGB frames (n, h, w, 3) to others."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from actbench._utils.arrays import Array, Bytes, nearest_indices
from actbench._utils.opencv import cv2
from actbench.video.writing import encode_mp4

VERSION = 1  # raise it whenever an alteration changes

_GREY = 128
_NOISE_LEVELS = 12
_CRF = 38
_MASK_SIDE_PX = 128  # the shorter side at which motion is looked for
_MIN_SPEED_PX = 0.1
_SPEED_SHARE = 0.25  # of the fastest part's speed
_MARGIN_PX = 4
_CAMERA_GRID_PX = 8


def _still(frames: Bytes, random: np.random.Generator) -> Bytes:
    """Hold the middle frame, which is the one that a model of one frame sees."""
    return frames[nearest_indices(len(frames), 1).repeat(len(frames))]


def _own_speeds(before: Bytes, after: Bytes, solver: cv2.DISOpticalFlow) -> Array:
    """Return each pixel's speed between two grey frames, once the camera's motion is taken out."""
    flow = solver.calc(before, after, None)  # type: ignore[call-overload]
    rows, columns = np.indices(before.shape, np.float32)
    starts = np.dstack([columns, rows])
    ends = starts + flow
    grid = np.s_[::_CAMERA_GRID_PX, ::_CAMERA_GRID_PX]
    camera, _ = cv2.estimateAffine2D(
        starts[grid].reshape(-1, 2), ends[grid].reshape(-1, 2), method=cv2.LMEDS
    )
    expected = starts if camera is None else cv2.transform(starts, camera)
    return np.asarray(np.linalg.norm(ends - expected, axis=-1))


def moving_region(frames: Bytes) -> Array:
    """Return a mask (h, w) of where anything moves against the background.

    It is the same for all frames, since a mask that moved would itself show the motion.
    """
    height, width = frames.shape[1:3]
    scale = _MASK_SIDE_PX / min(height, width)
    size = (round(scale * width), round(scale * height))
    small = (cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames)
    grey = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in small)
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    total = np.zeros(size[::-1])
    for before, after in pairwise(grey):
        total += _own_speeds(np.asarray(before, np.uint8), np.asarray(after, np.uint8), solver)
    speeds = total / (len(frames) - 1)
    is_moving = speeds > max(_SPEED_SHARE * np.percentile(speeds, 99), _MIN_SPEED_PX)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _MARGIN_PX + 1,) * 2)
    mask = cv2.dilate(is_moving.astype(np.uint8), disc)
    return np.asarray(cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST), bool)


def _only_moving(frames: Bytes, random: np.random.Generator) -> Bytes:
    return np.where(moving_region(frames)[..., None], frames, np.uint8(_GREY))


def _only_background(frames: Bytes, random: np.random.Generator) -> Bytes:
    return np.where(moving_region(frames)[..., None], np.uint8(_GREY), frames)


def _half_rate(frames: Bytes, random: np.random.Generator) -> Bytes:
    return frames[::2] if len(frames) > 2 else frames


def _compressed(frames: Bytes, random: np.random.Generator) -> Bytes:
    import av

    height, width = frames.shape[1:3]
    file = io.BytesIO()
    # With one thread, the bytes do not depend on the machine's cores.
    encode_mp4(file, frames, options={"crf": str(_CRF), "threads": "1"})
    file.seek(0)
    with av.open(file, "r") as container:
        decoded = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    return np.stack(decoded, dtype=np.uint8)[:, :height, :width]


def _noisy(frames: Bytes, random: np.random.Generator) -> Bytes:
    noisy = np.empty_like(frames)
    for frame, out in zip(frames, noisy, strict=True):
        noise = _NOISE_LEVELS * random.standard_normal(frame.shape, np.float32)
        out[:] = np.clip(np.rint(frame + noise), 0, 255)
    return noisy


@dataclass(frozen=True)
class Alteration:
    """A way to alter a clip, and what tables call it."""

    title: str
    apply: Callable[[Bytes, np.random.Generator], Bytes]


ALTERATIONS = {
    "still": Alteration("one frame held still", _still),
    "shuffled": Alteration("frames shuffled", lambda frames, random: random.permutation(frames)),
    "reversed": Alteration("time reversed", lambda frames, _: frames[::-1]),
    "moving": Alteration("only what moves", _only_moving),
    "background": Alteration("only the background", _only_background),
    "compressed": Alteration("heavy compression", _compressed),
    "noise": Alteration("sensor noise", _noisy),
    "half-rate": Alteration("half the frame rate", _half_rate),
}
