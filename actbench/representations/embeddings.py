"""The embeddings of a few views of a video, from a frozen model."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from actbench._utils.arrays import Array, nearest_indices
from actbench._utils.progress import Reporter
from actbench._utils.records import NOT_IN_KEY, added_later
from actbench.encoders.spec import BackboneSpec
from actbench.errors import InputError, VideoError
from actbench.parallel.devices import torch_devices
from actbench.representations.base import Job, Representation
from actbench.representations.frames import ColourFrames

if TYPE_CHECKING:  # torch takes seconds to import, and most commands do not need it
    from actbench.encoders.frozen import FrozenEncoder


# A library's own preprocessing gets frames at their own size, up to this.
_MAX_SHORT_SIDE_PX = 720


@dataclass(frozen=True)
class Embeddings(Representation):
    """Its items are float32 (features,), one for each view: a crop of a clip, or of a frame.

    X-CLIP's are (1 + patches, features). The first row is the embedding, and the others are what
    its prompt generator reads.
    """

    name = "embeddings"
    always_cache = True
    trial_frames = 8  # fewer videos are tried, as each costs as much as it will later
    spec: BackboneSpec = field(metadata=NOT_IN_KEY)
    backbone: str  # empty for one that is known by its content alone
    pretrained: bool
    weights_sha256: str
    input_px: int
    count: int  # of frames in a clip
    frames: ColourFrames = field(default_factory=ColourFrames)
    revision: str = added_later("")
    stride: int = added_later(0)
    clips: int = added_later(1)
    crops: int = added_later(1)
    precision: str = added_later("auto")

    @classmethod
    def of(
        cls,
        spec: BackboneSpec,
        *,
        input_px: int = 0,
        frames: int = 0,
        stride: int | None = None,
        clips: int = 1,
        crops: int = 1,
        precision: str = "auto",
    ) -> "Embeddings":
        """Return a backbone's embeddings. What is not given is the model's own."""
        if input_px and not spec.input_px:
            raise InputError(f"{spec.name} has its own preprocessing, so it takes no input_px.")
        return cls(
            spec=spec,
            backbone="" if spec.is_local else spec.name,
            pretrained=spec.pretrained,
            weights_sha256=spec.weights_sha256,
            input_px=input_px or spec.input_px,
            count=spec.frame_count(frames),
            frames=ColourFrames() if spec.library == "timm" else ColourFrames(_MAX_SHORT_SIDE_PX),
            revision=spec.revision,
            stride=spec.sampling.stride if stride is None else stride,
            clips=clips,
            crops=crops,
            precision=precision,
        )

    @property
    def source(self) -> Representation:
        return self.frames

    def length(self, frames: int) -> int:
        return self.clips * self.crops * (1 if self.spec.is_video else self.count)

    def devices(self, choice: str, reporter: Reporter) -> list[str]:
        """Return every chosen GPU, each with the model loaded, so that faults precede decoding."""
        chosen = torch_devices(choice, reporter)
        for device in chosen:
            self._encoder(device)
        return chosen

    def made_by(self, job: Job) -> dict[str, str]:
        return {"device": job.device.partition(":")[0]}

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        assert job.frames
        length = min(job.frames, job.frame_limit or job.frames)
        clips = clip_indices(length, frames=self.count, stride=self.stride, clips=self.clips)
        wanted = set(clips.ravel().tolist())
        kept = job.decode_some(wanted, short_side_px=self.frames.short_side_px)  # not all `items`
        if len(kept) < len(wanted):
            raise VideoError(job.path, f"it no longer gives the {job.frames:,} frames that it had")
        encoder = self._encoder(job.device)
        for indices in clips:
            for crop in spatial_crops(np.stack([kept[index] for index in indices]), self.crops):
                yield from encoder.embed(crop)

    def _encoder(self, device: str) -> "FrozenEncoder":
        from actbench.encoders.frozen import EncoderSetup, frozen_encoder  # it imports torch

        view_frames = self.count if self.spec.is_video else 1
        setup = EncoderSetup(self.spec, self.input_px, view_frames, self.precision)
        return frozen_encoder(setup, device)


def clip_indices(length: int, *, frames: int, stride: int, clips: int) -> Array:
    """Return the frame numbers (clips, frames) of evenly placed clips in a video of that length.

    With a stride of 0, or in a video that is too short for it, each clip spreads over the whole
    video, and the clips take turns.
    """
    span = (frames - 1) * stride + 1
    if not stride or span > length:
        return nearest_indices(length, frames * clips).reshape(frames, clips).T
    starts = nearest_indices(length - span + 1, clips)
    offsets = stride * np.arange(frames)
    return starts[:, None] + offsets


def spatial_crops(frames: Array, count: int) -> list[Array]:
    """Return frames (time, h, w, 3) whole, or as `count` squares along the longer side."""
    if count == 1:
        return [frames]
    height, width = frames.shape[1:3]
    side = min(height, width)
    crops = []
    for number in range(count):
        top = (height - side) * number // (count - 1)
        left = (width - side) * number // (count - 1)
        crops.append(frames[:, top : top + side, left : left + side].copy())
    return crops
