"""Reads picked frames by seeking with decord, where it gives just what a pass with PyAV would.

decord goes by packets. It is off by some frames in an open GOP or after an edit list's cut, it has
no times for B-frames in AVI, and at some widths it gives four channels. All of that is ruled out
before a frame is taken from it.
"""

import sys
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from actbench._utils.arrays import Array
from actbench.video.clip import MICROSECONDS, SAME_TIME_US, FrameRequest
from actbench.video.transforms import LazyFrame, shrink
from actbench.video.video_reader import FrameIndex, VideoReader


def _wanted_frames(index: FrameIndex, requests: Sequence[FrameRequest]) -> Array | None:
    """Return the numbers in the file of the picked frames, or None if the packets miscount."""
    picked = []
    for request in requests:
        times = request.spec.frame_times(index.times_us)
        if len(times) != request.length:
            return None
        picked.append(times[list(request.only or ())])
    return np.unique(np.searchsorted(index.times_us, np.concatenate(picked) - SAME_TIME_US))


def _skipped_frames(wanted: Array, keyframes: Array) -> int:
    """Return how many fewer frames are decoded by seeking than by a pass up to the last one."""
    starts = keyframes[np.searchsorted(keyframes, wanted, side="right") - 1]
    return int(np.maximum(starts - np.append(0, wanted[:-1]), 0).sum())


def sought_frames(
    video: VideoReader, requests: Sequence[FrameRequest], min_skipped_px: int
) -> Iterator[tuple[int, LazyFrame]] | None:
    """Return what `video.timed_frames` would, or None if seeking is not safe or saves too little.

    Args:
        min_skipped_px: The pixels that seeking must spare the decoder, to pay for loading decord.
    """
    are_picks = all(request.length and request.only and not request.grey for request in requests)
    min_skipped = min_skipped_px / video.frame_px
    if not are_picks or not video.is_plain or 0 < video.info.declared_frames < min_skipped:
        return None
    index = video.read_index()
    if not index or not len(index.keyframes):
        return None
    wanted = _wanted_frames(index, requests)
    if wanted is None or _skipped_frames(wanted, index.keyframes) <= min_skipped:
        return None

    # Or it would load every library of CUDA that pip has installed, which takes 600 MB.
    sys.modules["nvidia"] = None  # type: ignore[assignment]
    try:
        import decord
    except (ImportError, OSError):  # it has no wheel here, or is a build that needs CUDA
        return None

    reader = decord.VideoReader(str(video.path), num_threads=1)
    if len(reader) != len(index.times_us):
        return None
    seconds = reader.get_frame_timestamp(np.arange(len(reader)))[:, 0]
    expected = (index.times_us - index.times_us[0]) / MICROSECONDS
    # Its times are float32.
    if not np.allclose(seconds - seconds[0], expected, rtol=1e-6, atol=1e-3):
        return None
    # One keyframe that both read shows that they agree on colours, and that keyframes are whole.
    number = int(index.keyframes[max(np.searchsorted(index.keyframes, wanted[0], "right") - 1, 1)])
    keyframe = video.read_keyframe(int(index.ticks[number]))
    if keyframe is None or not np.array_equal(reader[number].asnumpy(), keyframe):
        return None

    def picture(number: int, short_side_px: int | None, for_grey: bool) -> Array:
        return shrink(reader[number].asnumpy(), short_side_px)

    return ((int(time), partial(picture, number)) for number, time in enumerate(index.times_us))
