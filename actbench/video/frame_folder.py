"""A folder of numbered pictures, which stands for a video: its frames, its hash and its stamp."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from actbench._utils.files import file_stamp, hash_file
from actbench._utils.records import digest
from actbench.errors import VideoError

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")  # a frame's number, or its time
_FLOW_PICTURE = re.compile(r"((.*_)?flow_?[xyuv]?|[xy])_?\d+", re.IGNORECASE)


def is_picture(name: str) -> bool:
    """Return whether a file's name has a picture's suffix."""
    return name.lower().endswith(PICTURE_SUFFIXES)


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _numbers(name: str) -> list[float]:
    return [float(number) for number in _NUMBER.findall(_stem(name))]


def _pattern(name: str) -> str:
    """Return what the pictures of one series share, such as `img_#`."""
    return _NUMBER.sub("#", _stem(name))


def frame_names(names: Iterable[str]) -> list[str]:
    """Return those of a folder's file names that are frames, in the order of their numbers.

    Pictures of flow are left out, as is a lone picture such as `cover1.jpg` beside a series.
    """
    series = defaultdict(list)
    for name in names:
        is_numbered = is_picture(name) and _NUMBER.search(_stem(name)) and not name.startswith(".")
        if is_numbered and not _FLOW_PICTURE.fullmatch(_stem(name)):
            series[_pattern(name)].append(name)
    kept = [members for members in series.values() if len(members) > 1] or list(series.values())
    return sorted((name for members in kept for name in members), key=lambda n: (_numbers(n), n))


def _check_one_series(folder: Path, names: Sequence[str]) -> None:
    """Raise a VideoError unless the names differ in one number, which never skips a frame."""
    for name in names:
        if _pattern(name) != _pattern(names[0]):
            raise VideoError(folder, f"it has two series of pictures, {names[0]} and {name}")
    columns = zip(*map(_numbers, names), strict=True)
    counters = [column for column in columns if len(set(column)) > 1]
    for first, second in pairwise(names):
        if _numbers(first) == _numbers(second):
            raise VideoError(folder, f"{first} and {second} have the same number")
    for counter in counters:
        if any(later < earlier for earlier, later in pairwise(counter)):
            raise VideoError(folder, f"it has several clips' frames, {names[0]} to {names[-1]}")
    if len(counters) != 1:
        return
    steps = [later - earlier for earlier, later in pairwise(counters[0])]
    # Times, unlike frame numbers, are uneven by nature.
    counts_frames = min(steps) >= 1 and all(step % min(steps) == 0 for step in steps)
    if counts_frames and max(steps) > min(steps):
        gap = steps.index(max(steps))
        raise VideoError(folder, f"frames are missing between {names[gap]} and {names[gap + 1]}")


def _listed(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        return frame_names(entry.name for entry in entries if entry.is_file())


def frame_files(folder: Path) -> list[Path]:
    """Return a folder's frames in order. Raise a VideoError unless they are one whole clip."""
    names = _listed(folder)
    if not names:
        raise VideoError(folder, "it is a folder with no numbered pictures")
    _check_one_series(folder, names)
    return [folder / name for name in names]


def hash_video(path: Path) -> str:
    """Return the SHA-256 of a video file, or a digest of a folder's frames in order."""
    if not path.is_dir():
        return hash_file(path)
    return digest([hash_file(path / name) for name in _listed(path)])


def video_stamp(path: Path) -> tuple[int, int]:
    """Return a video's size, and a number that changes whenever its file or a frame does."""
    if not path.is_dir():
        return file_stamp(path)
    stamps = {name: file_stamp(path / name) for name in _listed(path)}
    return sum(size for size, _ in stamps.values()), int(digest(stamps)[:15], 16)
