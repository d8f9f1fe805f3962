"""Finds a dataset's videos by the names that other tools give them."""

import re
from collections import defaultdict
from collections.abc import Iterable

from actbench.readers.roles import folded


class Ids:
    """Finds a video by its id, or by the end of a path, with or without a suffix."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = set(ids)
        self._by_ending: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._by_first_part: dict[str, set[str]] = defaultdict(set)
        for video_id in self._ids:
            parts = tuple(folded(video_id).split("/"))
            for start in range(len(parts)):
                self._by_ending[parts[start:]].add(video_id)
            self._by_first_part[parts[-1].partition(".")[0]].add(video_id)

    def fitting(self, text: str) -> set[str]:
        """Return the ids that the text may stand for. The longest ending that fits any decides."""
        path = text.replace("\\", "/")
        spellings = [path, re.sub(r"\.\w{2,4}$", "", path)]
        for spelling in spellings:
            if spelling in self._ids:
                return {spelling}
        for spelling in spellings:
            parts = tuple(folded(spelling).split("/"))
            for start in range(len(parts)):
                if parts[start:] in self._by_ending:
                    return self._by_ending[parts[start:]]
        return self._by_first_part.get(folded(path), set())  # VideoMAE cuts a name at its first dot
