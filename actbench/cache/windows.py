"""Windows that slide along a video, whose arrays are slices of what is computed once for it all."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from actbench._utils.arrays import Array, Transform
from actbench.cache.store import Cache, Items
from actbench.representations.base import Representation, with_sources


@dataclass(frozen=True)
class _Slice:
    """Some consecutive items of an array."""

    whole: Items
    span: range

    def __len__(self) -> int:
        return len(self.span)

    def items(self, start: int, stop: int, transform: Transform | None = None) -> Iterator[Array]:
        return self.whole.items(self.span.start + start, self.span.start + stop, transform)


@dataclass(frozen=True)
class WindowCache(Cache):
    """A cache that also has each window's part of its whole video's arrays."""

    notes_costs = False
    _slices: dict[tuple[str, str], tuple[Representation, str, range]] = field(default_factory=dict)

    def add_windows(
        self,
        inputs: Iterable[Representation],
        video_sha256: str,
        windows: Sequence[tuple[str, range]],
    ) -> list[Representation]:
        """Take in a video's windows, and return what must be built for the whole video.

        What cannot be sliced, such as a summary, is left to be built for each window from slices.

        Args:
            inputs: What will be stored of each window.
            windows: Each one's SHA-256, and the numbers of its frames in the video. They are in
                order, and so are their ends.
        """
        wanted = []
        for representation in inputs:
            if sliced := representation.over_windows([frames for _, frames in windows]):
                whole, spans = sliced
                wanted.append(whole)
                for (sha256, _), span in zip(windows, spans, strict=True):
                    self._slices[representation.key, sha256] = whole, video_sha256, span
                # The builder would want these for each window too.
                *sources, _ = with_sources(representation)
                costly = [step for step in sources if step.always_cache]
                wanted += self.add_windows(costly, video_sha256, windows)
            else:
                wanted += self.add_windows(representation.all_sources, video_sha256, windows)
        return list(dict.fromkeys(wanted))

    def has(self, representation: Representation, sha256: str) -> bool:
        return (representation.key, sha256) in self._slices or super().has(representation, sha256)

    def open(self, representation: Representation, sha256: str) -> Items:
        if (representation.key, sha256) not in self._slices:
            return super().open(representation, sha256)
        whole, video_sha256, span = self._slices[representation.key, sha256]
        return _Slice(super().open(whole, video_sha256), span)
