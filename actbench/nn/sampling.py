"""Which frames or flows of a video, and which of their pixels, a network sees.

A view is one input to a network: uint8 (time, channel, height, width).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from actbench._utils.arrays import Array, Bytes, Transform, nearest_indices
from actbench._utils.opencv import cv2
from actbench.flow.encodings import Encoding
from actbench.nn.recipe import CROP_SIDES_PX, LAYOUT_HEIGHT_PX, LAYOUT_WIDTH_PX, TrainingRecipe

# Where a crop sits, as shares of the room that it leaves: downwards, then across.
_CENTRE = (0.5, 0.5)
_FIVE_CROPS = [_CENTRE, (0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0)]
_CENTRAL_CROPS = [(down / 4, across / 8) for down in range(5) for across in range(2, 7)]
_MAX_CLIPS_FOR_STATISTICS = 1000
_LEVELS = 256


@dataclass(frozen=True)
class FrameSequence:
    """A video's RGB frames or encoded flows.

    `read(start, stop, transform)` returns those frames as (time, height, width, channel).
    """

    length: int
    read: Callable[[int, int, Transform | None], Bytes]
    aspect: float | None = None  # the video's width over its height, whatever the frames' own
    auxiliary: "FrameSequence | None" = None  # a second input, for a sampler that reads two

    @property
    def layout(self) -> tuple[float, float]:
        """The height and width that crops are laid out on: its true shape, or else 256x340."""
        if self.aspect is None:
            return LAYOUT_HEIGHT_PX, LAYOUT_WIDTH_PX
        return LAYOUT_HEIGHT_PX * max(1 / self.aspect, 1), LAYOUT_HEIGHT_PX * max(self.aspect, 1)


@dataclass(frozen=True)
class Crop:
    """The part of each frame that a view shows."""

    shape: tuple[int, int]  # as if the frame had the layout's size
    position: tuple[float, float]
    flipped: bool = False

    def window(self, frame: Array, layout: tuple[float, float]) -> Array:
        """Return its part of a frame (height, width, ...) of any size."""
        position = self.position
        if layout[0] > layout[1]:  # central crops keep to the middle of the longer side
            position = position[1], position[0]
        spans = []
        for axis, layout_px in enumerate(layout):
            side = max(round(self.shape[axis] * frame.shape[axis] / layout_px), 1)
            first = round((frame.shape[axis] - side) * position[axis])
            spans.append(slice(first, first + side))
        return frame[spans[0], spans[1]]

    def resized(self, frame: Array, layout: tuple[float, float], px: int, smooth: bool) -> Array:
        """Return its part of a frame (height, width, channel) as a square of that side."""
        window = self.window(frame, layout)
        if smooth:
            interpolation = cv2.INTER_AREA if len(window) > 1.5 * px else cv2.INTER_LINEAR
            return cv2.resize(window, (px, px), interpolation=interpolation)
        planes = np.empty((window.shape[2], px, px), frame.dtype)
        for channel, plane in enumerate(planes):
            cv2.resize(window[..., channel], (px, px), plane, interpolation=cv2.INTER_NEAREST_EXACT)
        return planes.transpose(1, 2, 0)


@dataclass(frozen=True)
class ViewSampler:
    """Cuts views of `length` consecutive frames out of clips, as the recipe says."""

    recipe: TrainingRecipe
    encoding: Encoding | None  # None is RGB
    length: int

    @property
    def channels(self) -> int:
        return self.encoding.channels if self.encoding else 3

    @property
    def view_shape(self) -> tuple[int, int, int, int]:
        return self.length, self.channels, self.recipe.input_px, self.recipe.input_px

    def random_crop(self, rng: np.random.Generator) -> Crop:
        """Return a crop to train on."""
        positions = _FIVE_CROPS if self.recipe.crops == "corners" else _CENTRAL_CROPS
        shape = self._crop_shapes[rng.integers(len(self._crop_shapes))]
        position = positions[rng.integers(len(positions))]
        return Crop(shape, position, flipped=rng.random() < 0.5)

    def test_crops(self) -> list[Crop]:
        """Return the crops to test on. Each is followed by its flip."""
        shape = (self.recipe.test_crop_px, self.recipe.test_crop_px)
        positions = _FIVE_CROPS if self.recipe.crops == "corners" else [_CENTRE]
        return [Crop(shape, at, flipped) for at in positions for flipped in (False, True)]

    def view(self, clip: FrameSequence, start: int, crop: Crop) -> Bytes:
        """Return the view that starts at that frame."""
        frames = self._read(clip, start, self._transform(clip, crop))
        return self._to_view(frames, flipped=crop.flipped)

    def training_views(self, clip: FrameSequence, rng: np.random.Generator) -> Bytes:
        """Return a random view from each segment of the clip, all cropped and flipped alike."""
        crop = self.random_crop(rng)
        segments = self.recipe.segments
        fractions = (np.arange(segments) + rng.random(segments)) / segments
        starts = (fractions * self.start_count(clip)).astype(int).tolist()
        return np.stack([self.view(clip, start, crop) for start in starts])

    def test_views(self, clip: FrameSequence, sample: int) -> Bytes:
        """Return each test crop and its flip, at one of the recipe's evenly spaced starts."""
        starts = nearest_indices(self.start_count(clip), self.recipe.test_samples)
        snippet = self._read(clip, int(starts[sample]), transform=None)
        views = []
        for crop in self.test_crops():
            if not crop.flipped:
                cropped = np.stack(list(map(self._transform(clip, crop), snippet)))
            views.append(self._to_view(cropped, flipped=crop.flipped))
        return np.stack(views)

    def statistics(
        self, clips: Sequence[FrameSequence], rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return the mean and standard deviation of each channel, over some training views."""
        histograms = np.zeros((self.channels, _LEVELS))
        for index in rng.permutation(len(clips))[:_MAX_CLIPS_FOR_STATISTICS]:
            views = self.training_views(clips[index], rng)
            view = views[rng.integers(len(views))]
            for channel, histogram in enumerate(histograms):
                histogram += np.bincount(view[:, channel, ::2, ::2].ravel(), minlength=_LEVELS)
        shares = histograms / histograms.sum(axis=1, keepdims=True)
        levels = np.arange(_LEVELS)
        mean = shares @ levels
        std = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1))
        return mean, np.maximum(std, 1)  # under one level, only rounding is left

    @cached_property
    def _crop_shapes(self) -> list[tuple[int, int]]:
        """Return each (height, width) whose sides are at most one size apart."""
        sides = [side for side in CROP_SIDES_PX if side >= self.recipe.smallest_crop_px]
        return [(h, w) for i, h in enumerate(sides) for j, w in enumerate(sides) if abs(i - j) <= 1]

    def _transform(self, clip: FrameSequence, crop: Crop) -> Transform:
        smooth = not self.encoding  # blending angles across 180° would reverse them
        return partial(crop.resized, layout=clip.layout, px=self.recipe.input_px, smooth=smooth)

    def start_count(self, clip: FrameSequence) -> int:
        """Return the number of frames at which a view can start."""
        return max(clip.length - self.length, 0) + 1

    def _read(self, clip: FrameSequence, start: int, transform: Transform | None) -> Bytes:
        """Return `length` frames from `start` on. A clip that is too short is looped."""
        frames = clip.read(start, min(start + self.length, clip.length), transform)
        if len(frames) < self.length:
            return frames[np.arange(self.length) % len(frames)]
        return frames

    def _to_view(self, frames: Bytes, *, flipped: bool) -> Bytes:
        """Return the frames with their channels first. Flipped flow also changes direction."""
        view = np.ascontiguousarray(frames.transpose(0, 3, 1, 2))
        if not flipped:
            return view
        rows = view.reshape(-1, view.shape[-1])
        view = np.asarray(cv2.flip(rows, 1), np.uint8).reshape(view.shape)
        if self.encoding:
            self.encoding.negate_x(view.transpose(0, 2, 3, 1))
        return view


@dataclass(frozen=True)
class ClipSampler(ViewSampler):
    """Cuts views whose frames are `stride` apart.

    With a stride of 0, or in a clip that is too short for it, they spread over the whole clip.
    """

    stride: int

    def _offsets(self, clip: FrameSequence) -> Array:
        """Return the frames of a view, counted from its first."""
        steps = np.arange(self.length)
        if self.stride and (self.length - 1) * self.stride < clip.length:
            return steps * self.stride
        return steps * clip.length // self.length

    def start_count(self, clip: FrameSequence) -> int:
        return clip.length - int(self._offsets(clip)[-1])

    def _read(self, clip: FrameSequence, start: int, transform: Transform | None) -> Bytes:
        indices, repeats = np.unique(start + self._offsets(clip), return_inverse=True)
        frames = [clip.read(index, index + 1, transform) for index in indices.tolist()]
        return np.concatenate(frames)[repeats]


@dataclass(frozen=True)
class FeatureSampler(ViewSampler):
    """Reads one of a video's embedded clips, as (1, length, ...)."""

    def training_views(self, clip: FrameSequence, rng: np.random.Generator) -> Array:
        return self.test_views(clip, int(rng.integers(clip.length // self.length)))

    def test_views(self, clip: FrameSequence, sample: int) -> Array:
        return clip.read(sample * self.length, (sample + 1) * self.length, None)[None]
