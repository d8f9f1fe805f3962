"""How other tools spell a video's id."""

import re
from collections import defaultdict
from collections.abc import Iterable


class Ids:
    """Finds a video by its id, or by the end of a path, with or without a suffix."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids, self._by_ending = set(ids), defaultdict[tuple[str, ...], set[str]](set)
        for video_id in self._ids:
            parts = tuple(video_id.casefold().split("/"))
            for start in range(len(parts)):
                self._by_ending[parts[start:]].add(video_id)

    def fitting(self, text: str) -> set[str]:
        spellings = [text := text.replace("\\", "/"), re.sub(r"\.\w{2,4}$", "", text)]
        for exact in self._ids.intersection(spellings[:1]) or self._ids.intersection(spellings):
            return {exact}
        for parts in (tuple(each.casefold().split("/")) for each in spellings):
            for start in range(len(parts)):
                if found := self._by_ending.get(parts[start:]):
                    return found
        return set()
