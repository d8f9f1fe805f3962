"""Whether two clips are the same footage: once aligned, what changes in one changes in the other.

What stands still drops out, so a shared room counts for nothing, however few clips show it.
"""

from contextlib import suppress

import numpy as np

from actbench._utils.arrays import Array, nearest_indices
from actbench._utils.opencv import cv2

# Set between the copies in every second class of JHMDB, and UR Fall's likest takes of one actor.
SAME_FOOTAGE = 0.93

_PROBES = 16  # the frames of one clip that are looked for in the other
_ALIGNING_BLURS_PX = (4.0, 2.0, 1.0)  # from coarse to fine
_ALIGNING_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4)
_DETAIL_BLURS_PX = (1.0, 2.5)  # finer is lost to resampling, and coarser is alike in any two takes
_NOISE_FACTOR = 6  # about 4 standard deviations
_MIN_SHARED_AREA = 0.4
_MIN_NORM = 1e-3


def _blurred(frames: Array, sigma_px: float) -> Array:
    pictures = frames.astype(np.float32)
    return np.stack([cv2.GaussianBlur(picture, (0, 0), sigma_px) for picture in pictures])


def _halved(frames: Array) -> Array:
    return np.stack([cv2.pyrDown(frame.astype(np.float32)) for frame in frames])


def _warped(frames: Array, warp: Array) -> Array:
    """Return frames in another clip's view, with NaN where they do not cover it."""
    size = frames.shape[2], frames.shape[1]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pictures = frames.astype(np.float32)
    return np.stack(
        [cv2.warpAffine(p, warp, size, flags=flags, borderValue=(np.nan,)) for p in pictures]
    )


def _aligned(source: Array, target: Array, warp: Array, sigma_px: float) -> Array:
    """Return a better warp from the view of some frames to that of the frames that match them."""
    source, target = _blurred(np.stack([source.mean(axis=0), target.mean(axis=0)]), sigma_px)
    with suppress(cv2.error):  # views that differ do not converge
        return cv2.findTransformECC(target, source, warp.copy(), cv2.MOTION_AFFINE, _ALIGNING_STOP)[
            1
        ]
    return warp


def _unit_rows(rows: Array) -> Array:
    centred = rows - rows.mean(axis=1, keepdims=True)
    unit: Array = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), _MIN_NORM)
    return unit


def _matching_times(probes: Array, times: Array, frames: Array) -> Array:
    """Return the number of the frame that shows each probe. It may lie beyond the frames' ends.

    Time may pass at any rate, as frame rates differ, but at a steady one.
    """
    likeness = _unit_rows(probes) @ _unit_rows(frames).T
    nearest = likeness.argmax(axis=1)
    first, second = np.triu_indices(len(times), 1)
    rates = (nearest[second] - nearest[first]) / (times[second] - times[first])
    lines = np.rint(nearest[first, None] + rates[:, None] * (times - times[first, None]))
    fits = likeness[np.arange(len(times)), lines.astype(int).clip(0, len(frames) - 1)]
    best: Array = lines[fits.sum(axis=1).argmax()].astype(int)
    return best


def _detail(frames: Array) -> Array:
    fine, coarse = (_blurred(frames, sigma_px) for sigma_px in _DETAIL_BLURS_PX)
    detail: Array = fine - coarse
    return detail


def _changes(rows: Array) -> Array:
    """Return how frames differ from their mean, apart from their brightness."""
    background = rows.mean(axis=0)
    gains = rows @ background / max(background @ background, _MIN_NORM)
    changes: Array = rows - np.outer(gains, background)
    return changes


def _correlation(ours: Array, theirs: Array) -> float:
    """Return that of two clips' changes where either stands out, since an actor may be small."""
    noise = np.median(np.abs(ours - theirs))
    stands_out = np.maximum(np.abs(ours), np.abs(theirs)) > _NOISE_FACTOR * noise
    ours, theirs = ours[stands_out], theirs[stands_out]
    return float(ours @ theirs / max(np.linalg.norm(ours) * np.linalg.norm(theirs), 1))


def _agreement_within(clip: Array, other: Array, halved_other: Array) -> float:
    """Return the correlation of a clip's changes with those of the stretch that it is most like."""
    times = np.unique(nearest_indices(len(clip), _PROBES))
    probes = clip[times]
    warp = np.eye(2, 3, dtype=np.float32)
    for sigma_px in (*_ALIGNING_BLURS_PX, None):
        seen = _halved(_warped(probes, warp))
        is_shared = ~np.isnan(seen[0])
        if is_shared.mean() < _MIN_SHARED_AREA:
            return 0
        numbers = _matching_times(seen[:, is_shared], times, halved_other[:, is_shared])
        matches = other[numbers.clip(0, len(other) - 1)]
        if np.array_equal(probes, matches):  # even if nothing changes
            return 1
        if sigma_px:
            warp = _aligned(probes, matches, warp, sigma_px)
    is_inside = (numbers >= 0) & (numbers < len(other))
    if is_inside.mean() < 0.5:
        return 0
    ours = _warped(_detail(probes[is_inside]), warp)
    theirs = _detail(matches[is_inside])
    covered = np.isfinite(ours[0]).astype(np.uint8)
    # Blurring makes the edges of a cropped copy differ.
    is_shared = cv2.erode(covered, np.ones((3, 3)), borderValue=(0,)) > 0
    return _correlation(_changes(ours[:, is_shared]), _changes(theirs[:, is_shared]))


def agreement(first: Array, second: Array) -> float:
    """Return up to 1: how exactly half or more of one clip repeats the other, mirrored or not.

    Both are all the frames of a clip, in grey and of one small size.
    """
    agreements = [0.0]
    for clip, other in ((first, second), (second, first)):
        if len(clip) > 1:
            halved = _halved(other)
            views = (clip, clip[:, :, ::-1])
            agreements += [_agreement_within(view, other, halved) for view in views]
    return min(max(agreements), 1)
