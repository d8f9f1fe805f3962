"""Which flows and which pixels a network sees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from actbench.arrays import Array, Bytes, nearest_indices
from actbench.flow.encodings import Encoding
from actbench.streams.recipe import LAYOUT_HEIGHT_PX, LAYOUT_WIDTH_PX, Recipe

_CROP_SIDES_PX = (256, 224, 192)
_CROP_SHAPES = [
    (height, width)
    for i, height in enumerate(_CROP_SIDES_PX)
    for j, width in enumerate(_CROP_SIDES_PX)
    if abs(i - j) <= 1
]
_TEST_SHAPE = (192, 192)
# Where a crop sits in the room that is left, downwards and across. It keeps off the sides, where
# it would often miss the actor.
_CENTRE = (0.5, 0.5)
_PLACES = [(down / 4, across / 8) for down in range(5) for across in range(2, 7)]
_CLIPS_FOR_STATISTICS = 1000


@dataclass(frozen=True)
class FlowClip:
    length: int
    read: Callable[[int, int], Bytes]  # encoded flows [start:stop], as (count, h, w, 2)


@dataclass(frozen=True)
class Sampler:
    """Its views are uint8 (flows, input_px, input_px, 2)."""

    recipe: Recipe
    encoding: Encoding

    def training_view(self, clip: FlowClip, random: np.random.Generator) -> Bytes:
        stack = self._stack(clip, int(random.integers(self._starts(clip))))
        shape = _CROP_SHAPES[random.integers(len(_CROP_SHAPES))]
        view = self._crop(stack, shape, _PLACES[random.integers(len(_PLACES))])
        return self.encoding.mirror(view) if random.random() < 0.5 else view

    def test_views(self, clip: FlowClip) -> list[Bytes]:
        """Centre crops at evenly spaced starts, and their mirrors."""
        starts = nearest_indices(self._starts(clip), self.recipe.test_samples).tolist()
        views = [self._crop(self._stack(clip, start), _TEST_SHAPE, _CENTRE) for start in starts]
        return views + [self.encoding.mirror(view) for view in views]

    def statistics(
        self, clips: Sequence[FlowClip], random: np.random.Generator
    ) -> tuple[Array, Array]:
        """The mean and deviation of each of the two channels, over training views."""
        chosen = random.permutation(len(clips))[:_CLIPS_FOR_STATISTICS]
        counts = np.zeros((2, 256))
        for index in chosen:
            view = self.training_view(clips[index], random)
            counts += [np.bincount(view[..., c].ravel(), minlength=256) for c in range(2)]
        shares, levels = counts / counts.sum(axis=1, keepdims=True), np.arange(256)
        mean = shares @ levels
        deviation = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1))
        return mean, np.maximum(deviation, 1)  # under one level, only rounding is left

    def _starts(self, clip: FlowClip) -> int:
        return max(clip.length - self.recipe.flows, 0) + 1

    def _stack(self, clip: FlowClip, start: int) -> Bytes:
        flows = self.recipe.flows
        stack = clip.read(start, min(start + flows, clip.length))
        return stack if len(stack) == flows else stack[np.arange(flows) % len(stack)]

    def _crop(self, stack: Bytes, shape: tuple[int, int], place: tuple[float, float]) -> Bytes:
        """Nearest pixels only: blending orientations across the 180 degree seam reverses them."""
        for axis, layout in ((1, LAYOUT_HEIGHT_PX), (2, LAYOUT_WIDTH_PX)):
            size = stack.shape[axis]
            side = round(shape[axis - 1] * size / layout)
            first = round((size - side) * place[axis - 1])
            stack = stack.take(first + nearest_indices(side, self.recipe.input_px), axis=axis)
        return stack
