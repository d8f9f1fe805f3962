"""Finds videos by the names that a user's file gives them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Generic, TypeVar

from actbench.readers.files import is_video
from actbench.readers.roles import folded
from actbench.video.frame_folder import is_picture

T = TypeVar("T")
_ANY_SUFFIX = re.compile(r"\.[a-z]\w{1,3}$", re.IGNORECASE)


def _without_suffix(path: str) -> str:
    return path.rpartition(".")[0] if is_video(path) or is_picture(path) else path


def _endings(path: str) -> list[str]:
    """Return `a/b/c`, `b/c` and `c`."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


class VideoIndex(Generic[T]):
    """Videos by their paths or ids. Names compare as on macOS and Windows.

    Each lookup returns all that fit equally well, so more than one means that the name is unclear.

    Args:
        videos: Pairs of a path with `/` in it, and what to return for that path.
    """

    def __init__(self, videos: Iterable[tuple[str, T]]) -> None:
        self._videos = list(videos)

    @cached_property
    def _by_path(self) -> dict[str, list[tuple[str, T]]]:
        by_path = defaultdict(list)
        for path, video in self._videos:
            by_path[folded(_without_suffix(path))].append((path, video))
        return by_path

    @cached_property
    def _by_ending(self) -> dict[str, list[tuple[str, T]]]:
        by_ending: dict[str, list[tuple[str, T]]] = defaultdict(list)
        for path, videos in self._by_path.items():
            for ending in _endings(path):
                by_ending[ending] += videos
        return by_ending

    def at(self, name: str) -> list[T]:
        """Return the videos that have this whole path, or else this path and a suffix."""
        near = self._by_path.get(folded(_without_suffix(name)), [])
        same = [(path, video) for path, video in near if folded(path) == folded(name)]
        near = same or self._by_path.get(folded(name), [])
        return [video for path, video in near if path == name] or [video for _, video in near]

    def ending_in(self, name: str) -> list[T]:
        """Return the videos whose path ends so, whatever their suffix if none has this one."""
        near = self._by_ending.get(folded(_without_suffix(name)), [])
        ending = folded(f"/{name}")
        same = [video for path, video in near if folded(f"/{path}").endswith(ending)]
        return same or [video for _, video in near]

    def find(self, name: str) -> list[T]:
        """Return the videos that a path from any machine may stand for.

        The longest ending that fits any decides. It may have another suffix, such as `.npy`.
        """
        path = name.replace("\\", "/").rstrip("/")
        for spelling in dict.fromkeys([path, _ANY_SUFFIX.sub("", path)]):
            found = self.at(spelling) or self.at(_without_suffix(spelling))
            found = found or next(filter(None, map(self.ending_in, _endings(spelling))), [])
            if found:
                return found
        return []
