"""The embeddings of a few frames of a video, from a frozen image model."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from actbench._utils.arrays import Array, nearest_indices
from actbench._utils.devices import network_device
from actbench._utils.opencv import cv2
from actbench._utils.progress import Reporter
from actbench._utils.records import weights_digest
from actbench.representations.base import NOT_IN_KEY, Job, Representation
from actbench.representations.frames import ColourFrames

if TYPE_CHECKING:
    from actbench.features.image_models import ImageEncoder


def _centre_crop(frame: Array, size_px: int) -> Array:
    """Return the frame's largest central square, resized to `size_px` a side."""
    height, width = frame.shape[:2]
    side = min(height, width)
    top = (height - side) // 2
    left = (width - side) // 2
    square = frame[top : top + side, left : left + side]
    interpolation = cv2.INTER_AREA if side > size_px else cv2.INTER_CUBIC
    return cv2.resize(square, (size_px, size_px), interpolation=interpolation)


@dataclass(frozen=True)
class Embeddings(Representation):
    """Its items are float32 (features,), one for each of `count` evenly spaced frames."""

    version = 1
    always_cache = True
    backbone: str
    pretrained: bool
    weights: str = field(metadata=NOT_IN_KEY)
    weights_sha256: str
    input_px: int
    count: int
    frames: ColourFrames = field(default_factory=ColourFrames)

    @classmethod
    def of(
        cls, backbone: str, *, pretrained: bool, weights: str, input_px: int, count: int
    ) -> "Embeddings":
        """Return the representation, keyed by the content of the file `weights` if there is one."""
        return cls(
            backbone=backbone,
            pretrained=pretrained,
            weights=weights,
            weights_sha256=weights_digest(weights) if weights else "",
            input_px=input_px,
            count=count,
        )

    @property
    def name(self) -> str:
        return "embeddings"

    @property
    def source(self) -> Representation:
        return self.frames

    def length(self, frames: int) -> int:
        return self.count

    def devices(self, choice: str, reporter: Reporter) -> list[str]:
        device = network_device(choice)
        self._encoder(device).load()
        return [device]

    def made_by(self, job: Job) -> dict[str, str]:
        return {"device": job.device.partition(":")[0]}

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        assert job.frames
        frame_count = min(job.frames, job.frame_limit or job.frames)
        repeats = Counter(nearest_indices(frame_count, self.count).tolist())
        images = [
            _centre_crop(frame, self.input_px)
            for index, frame in enumerate(items)
            for _ in range(repeats[index])
        ]
        yield from self._encoder(job.device).embed(np.stack(images))

    def _encoder(self, device: str) -> "ImageEncoder":
        from actbench.features.image_models import ImageEncoder  # it imports torch

        return ImageEncoder(
            backbone=self.backbone,
            pretrained=self.pretrained,
            weights=self.weights,
            weights_sha256=self.weights_sha256,
            input_px=self.input_px,
            device=device,
        )
