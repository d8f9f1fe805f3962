"""The CSP paper's padding of each clip to the longest of its class, which leaks the label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from actbench._utils.arrays import Array, Transform, nearest_indices
from actbench.protocols.base import EvalSplit

if TYPE_CHECKING:
    from actbench.methods.base import Clip
    from actbench.representations.base import Representation


def _motionless(representation: "Representation", like: Array) -> Array:
    """Return the item that lies between two equal frames."""
    from actbench.representations.flow import Encoded

    zeros = np.zeros_like(like)
    return representation.convert(zeros) if isinstance(representation, Encoded) else zeros


@dataclass(frozen=True)
class _PaddedReader:
    """Reads a clip as if frames had been repeated, so that nothing moves between the copies."""

    clip: "Clip"
    inputs: Mapping[str, "Representation"]
    padded_frames: int

    def __call__(
        self,
        name: str,
        start: int | None = None,
        stop: int | None = None,
        transform: Transform | None = None,
    ) -> Array:
        representation = self.inputs[name]
        frames = self.clip.frames
        if representation.length(frames) == representation.length(frames + 1):
            return self.clip.read(name, start, stop, transform)  # it sums up the whole video
        sources = nearest_indices(frames, self.padded_frames)
        if representation.length(frames) >= frames:
            return self._items(name, sources[start:stop], transform)
        moves = np.diff(sources)[start:stop] > 0
        items = self._items(name, np.minimum(sources[:-1], frames - 2)[start:stop], transform)
        items[~moves] = _motionless(representation, items[0])
        return items

    def _items(self, name: str, indices: Array, transform: Transform | None) -> Array:
        span = self.clip.read(name, indices[0], indices[-1] + 1, transform)
        return np.asarray(span[indices - indices[0]])


@dataclass(frozen=True)
class PaddedSplit(EvalSplit):
    """A split whose clips all have the length of their class."""

    frames_by_label: Sequence[int] = ()

    def present(self, clip: "Clip", label: int, inputs: Mapping[str, "Representation"]) -> "Clip":
        frames = self.frames_by_label[label]
        if frames <= clip.frames:
            return clip
        return replace(clip, frames=frames, read=_PaddedReader(clip, inputs, frames))
