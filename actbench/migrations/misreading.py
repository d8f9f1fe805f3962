"""Tells whether an earlier release misread a video, from the file and the arrays cached for it.

Those releases took the frame count from OpenCV, and the pixels from OpenCV or from decord. OpenCV
read a file's first stream, took a mirror for a half turn, changed the colours of HDR video, and
from 4.13 to 5.0 gave one unfilled buffer for every interlaced frame.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.cache.store import Cache
from actbench.cache.zarr_reader import DamagedArrayError, StoredArray
from actbench.datasets.manifest import Video
from actbench.errors import VideoError
from actbench.representations.frames import SHORT_SIDE_PX, Jpegs, Rgb
from actbench.representations.thumbnails import Thumbnails
from actbench.video.clip import AS_STORED, VideoInfo
from actbench.video.decoder import Decoder

_MAX_ROUNDING_LEVELS = 2.5  # on average, two sound decoders differ by up to about 1.5
_MIN_MOTION_LEVELS = 8
_PICTURES = ("rgb", "thumbnails")  # the kinds of array that can be compared with a frame
_OPENCV = "opencv-contrib-python-headless"
_BLANK_OPENCV_VERSIONS = ("4.13.", "4.14.", "5.0.")


@dataclass(frozen=True)
class Misreading:
    """How a video was misread, and how many frames it really has."""

    cause: str
    frames: int  # 0 if the file is cut short


def _went_to_opencv(info: VideoInfo) -> bool:
    """Return whether OpenCV surely gave the pixels. decord gave those of most small videos."""
    return info.short_side_px > SHORT_SIDE_PX or info.is_broadcast


def _cause_in_headers(info: VideoInfo) -> str | None:
    """Return what every earlier release did wrong with a file of this kind, if anything."""
    went_to_opencv = _went_to_opencv(info)
    if not info.is_first_stream or not (info.is_ffmpeg_best_stream or went_to_opencv):
        return "it was read from another stream"
    if info.is_mirrored:
        return "it was not mirrored as its tag says"
    if info.has_wide_colour and went_to_opencv:
        return "it was read with other colours"
    return None


def _shows(kind: str, stored: StoredArray, first_frame: Array) -> bool:
    """Return whether an array of `rgb` or `thumbnails` starts with that RGB frame."""
    found = next(stored.items(0, 1))
    if kind == "rgb":
        found = Rgb().convert(found)
        wanted = Rgb().convert(Jpegs().convert(first_frame))
    else:
        wanted = Thumbnails.at(len(found)).convert(cv2.cvtColor(first_frame, cv2.COLOR_RGB2GRAY))
    if found.shape != wanted.shape:
        return False
    return bool(cv2.absdiff(found, wanted).mean() <= _MAX_ROUNDING_LEVELS)


def _grey_frames(video: Video, decoder: Decoder) -> Iterator[Array]:
    return decoder.frames(video.path, grey=True, short_side_px=SHORT_SIDE_PX, reading=AS_STORED)


def _motion(grey_frames: Iterator[Array]) -> list[bool]:
    """Return whether each pair of frames differs by more than an even change of brightness."""
    return [
        bool(np.ptp(after.astype(np.int16) - before) > _MIN_MOTION_LEVELS)
        for before, after in pairwise(grey_frames)
    ]


def _stands_still(kind: str, stored: StoredArray, motion: Sequence[bool]) -> bool:
    """Return whether an array shows no change where the video moves."""
    items = stored.items(0, len(stored))
    if kind == "flow":
        return any(moves and not flow.any() for moves, flow in zip(motion, items, strict=False))
    if kind == "rgb":
        pairs = zip(motion, pairwise(items), strict=False)
        return any(moves and np.array_equal(*pair) for moves, pair in pairs)
    if kind in ("directions", "embeddings") and len(stored) > 1:
        first = next(items)
        return any(motion) and all(np.allclose(item, first, atol=1e-6) for item in items)
    if kind == "sample":
        descriptors = next(items)
        return any(motion) and descriptors.size > 0 and not descriptors.any()
    return False


def _cause_in_array(
    kind: str, path: Path, first_frame: Callable[[], Array], motion: Sequence[bool]
) -> str | None:
    """Return what is wrong with one array. `motion` is empty unless frames could be blank."""
    try:
        stored = StoredArray(path)
        if motion and _stands_still(kind, stored, motion):
            return "its frames were read as blank"
        if kind in _PICTURES and not _shows(kind, stored, first_frame()):
            return "its cached frames show another picture"
    except DamagedArrayError:
        return None  # `verify` and `prepare` deal with damage
    return None


def is_zero(path: Path) -> bool:
    """Return whether there is an array at that path, and all of its values are zero."""
    try:
        stored = StoredArray(path)
        return not any(item.any() for item in stored.items(0, len(stored)))
    except DamagedArrayError:
        return False


def _recorded_opencv(path: Path) -> str:
    """Return the version of OpenCV in a run's record, or an empty string."""
    try:
        return str(json.loads(path.read_bytes())["provenance"]["packages"][_OPENCV])
    except (OSError, KeyError, TypeError, ValueError):
        return ""


class Inspector:
    """Judges videos whose arrays in the cache, if they have any, are an earlier release's."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._keys = cache.stored_keys()

    def inspect(self, video: Video, decoder: Decoder) -> Misreading | None:
        """Return how the video was misread, or None if neither it nor its arrays show a fault.

        Raise `VideoError` if the file cannot be read now, unless it is cut short, which earlier
        releases missed in some containers.
        """
        video.check_unchanged()
        try:
            cause = self._cause(video, decoder)
            if cause is None:
                return None
            return Misreading(cause, frames=sum(1 for _ in _grey_frames(video, decoder)))
        except VideoError as error:
            if "cut short" not in error.cause:
                raise
            return Misreading(error.cause, frames=0)

    def _cause(self, video: Video, decoder: Decoder) -> str | None:
        def first_frame() -> Array:
            [frame] = decoder.frames(video.path, False, SHORT_SIDE_PX, limit=1, reading=AS_STORED)
            return frame

        info = decoder.probe(video.path)
        cause = _cause_in_headers(info)
        if cause:
            return cause
        motion = []
        # A broadcast can become interlaced after its first frame, and shows a cut only at its last.
        if info.is_interlaced or info.is_broadcast:
            motion = _motion(_grey_frames(video, decoder))
            if video.frames not in (None, len(motion) + 1):
                return "its frames were miscounted"
        kinds = set()
        for key in self._keys:
            kind = key.rpartition("-")[0]
            path = self._cache.path_of(key, video.sha256)
            if path.is_dir():
                kinds.add(kind)
                cause = _cause_in_array(kind, path, first_frame, motion)
                if cause:
                    return cause
        # Runs outlive the arrays that would have told.
        cannot_tell = kinds.isdisjoint(["flow", *_PICTURES])
        if info.is_interlaced and _went_to_opencv(info) and cannot_tell and self._had_blank_opencv:
            return "runs were made with an OpenCV that reads its frames as blank"
        return None

    @cached_property
    def _had_blank_opencv(self) -> bool:
        records = self._cache.workspace.runs.glob("*/*/run.json")
        return any(_recorded_opencv(path).startswith(_BLANK_OPENCV_VERSIONS) for path in records)
