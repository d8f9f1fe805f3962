"""Which frames or flows, and which pixels, a network sees."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from actbench._utils.arrays import Array, Bytes, Transform, nearest_indices
from actbench._utils.opencv import cv2
from actbench.flow.encodings import Encoding
from actbench.nn.recipe import CROP_SIDES_PX, LAYOUT_HEIGHT_PX, LAYOUT_WIDTH_PX, Recipe

# Where a crop sits in the room that is left, downwards and across.
_CENTRE = (0.5, 0.5)
_CORNERS = [_CENTRE, (0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0)]
_CENTRAL = [(down / 4, across / 8) for down in range(5) for across in range(2, 7)]
_CLIPS_FOR_STATISTICS = 1000


@dataclass(frozen=True)
class FrameSequence:
    """A video's RGB frames or encoded flows."""

    length: int
    read: Callable[[int, int, Transform | None], Bytes]  # [start:stop], as (count, h, w, channels)


@dataclass(frozen=True)
class _Crop:
    shape: tuple[int, int]  # on the layout
    place: tuple[float, float]
    out_px: int

    def _window(self, item: Array) -> Array:
        spans = []
        for axis, layout in enumerate((LAYOUT_HEIGHT_PX, LAYOUT_WIDTH_PX)):
            side = max(round(self.shape[axis] * item.shape[axis] / layout), 1)
            first = round((item.shape[axis] - side) * self.place[axis])
            spans.append(slice(first, first + side))
        return item[spans[0], spans[1]]

    def nearest(self, item: Array) -> Array:
        """No values mix: blending orientations across the 180 degree seam would reverse them."""
        window, size = self._window(item), (self.out_px, self.out_px)
        planes = np.empty((window.shape[2], *size), item.dtype)
        for channel, plane in enumerate(planes):
            cv2.resize(window[..., channel], size, plane, interpolation=cv2.INTER_NEAREST_EXACT)
        return planes.transpose(1, 2, 0)

    def smooth(self, item: Array) -> Array:
        window = self._window(item)
        method = cv2.INTER_AREA if len(window) > 1.5 * self.out_px else cv2.INTER_LINEAR
        return cv2.resize(window, (self.out_px, self.out_px), interpolation=method)


@dataclass(frozen=True)
class Sampler:
    """A view is uint8 (channels, input_px, input_px), with its items' channels interleaved."""

    recipe: Recipe
    encoding: Encoding | None  # None is RGB
    stacked: int  # consecutive items in a view

    @property
    def channels(self) -> int:
        return self.stacked * (2 if self.encoding else 3)

    def training_views(self, clip: FrameSequence, random: np.random.Generator) -> list[Bytes]:
        """One from each segment of the clip, all with the same crop."""
        places = _CORNERS if self.recipe.crops == "corners" else _CENTRAL
        shape = self._shapes[random.integers(len(self._shapes))]
        pick = self._pick(shape, places[random.integers(len(places))])
        mirrored, segments = random.random() < 0.5, self.recipe.segments
        fractions = (np.arange(segments) + random.random(segments)) / segments
        starts = (fractions * self._starts(clip)).astype(int).tolist()
        return [self._view(self._stack(clip, start, pick), mirrored) for start in starts]

    def test_views(self, clip: FrameSequence, samples: slice = slice(None)) -> Iterator[Bytes]:
        """At evenly spaced starts, or those of them: each crop and its mirror."""
        places = _CORNERS if self.recipe.crops == "corners" else [_CENTRE]
        picks = [self._pick((self.recipe.test_crop_px,) * 2, place) for place in places]
        for start in nearest_indices(self._starts(clip), self.recipe.test_samples)[
            samples
        ].tolist():
            stack = self._stack(clip, start, None)
            for pick in picks:
                cropped = np.stack([pick(item) for item in stack])
                yield from (self._view(cropped, False), self._view(cropped, True))

    def statistics(
        self, clips: Sequence[FrameSequence], random: np.random.Generator
    ) -> tuple[Array, Array]:
        """The mean and deviation of each of an item's channels, over training views."""
        kinds = self.channels // self.stacked
        counts = np.zeros((kinds, 256))
        for index in random.permutation(len(clips))[:_CLIPS_FOR_STATISTICS]:
            views = self.training_views(clips[index], random)
            sparse = views[random.integers(len(views))][:, ::2, ::2]
            counts += [np.bincount(sparse[c::kinds].ravel(), minlength=256) for c in range(kinds)]
        shares, levels = counts / counts.sum(axis=1, keepdims=True), np.arange(256)
        mean = shares @ levels
        deviation = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1))
        return mean, np.maximum(deviation, 1)  # under one level, only rounding is left

    @cached_property
    def _shapes(self) -> list[tuple[int, int]]:
        sides = [side for side in CROP_SIDES_PX if side >= self.recipe.smallest_crop_px]
        return [(h, w) for i, h in enumerate(sides) for j, w in enumerate(sides) if abs(i - j) <= 1]

    def _pick(self, shape: tuple[int, int], place: tuple[float, float]) -> Transform:
        crop = _Crop(shape, place, self.recipe.input_px)
        return crop.nearest if self.encoding else crop.smooth

    def _starts(self, clip: FrameSequence) -> int:
        return max(clip.length - self.stacked, 0) + 1

    def _stack(self, clip: FrameSequence, start: int, pick: Transform | None) -> Bytes:
        stack = clip.read(start, min(start + self.stacked, clip.length), pick)
        return stack if len(stack) == self.stacked else stack[np.arange(self.stacked) % len(stack)]

    def _view(self, stack: Bytes, mirrored: bool) -> Bytes:
        planar = np.ascontiguousarray(stack.transpose(0, 3, 1, 2))
        if mirrored:
            planar = cv2.flip(planar.reshape(-1, planar.shape[-1]), 1).reshape(planar.shape)  # type: ignore[assignment]
            if self.encoding:
                self.encoding.negate_x(planar.transpose(0, 2, 3, 1))
        return planar.reshape(self.channels, *planar.shape[2:])
