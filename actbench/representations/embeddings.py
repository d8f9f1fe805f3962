"""What a frozen image model sees in a few frames."""

import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from actbench._utils.arrays import Array, nearest_indices
from actbench._utils.devices import network_device
from actbench._utils.opencv import cv2
from actbench._utils.progress import Reporter
from actbench._utils.records import weights_digest
from actbench.representations.base import NOT_IN_KEY, Job, Representation
from actbench.representations.frames import ColourFrames

_one_at_a_time = threading.Lock()  # torch already spreads a pass over every core


@lru_cache(maxsize=1)
def _network(embeddings: "Embeddings", device: str) -> Any:
    import torch

    from actbench.nn.backbone import check_input, load_network

    name, size = embeddings.backbone, embeddings.input_px
    torch.manual_seed(0)
    network = load_network(name, embeddings.pretrained, embeddings.weights, size, num_classes=0)
    check_input(network, name, 3, size)
    return network.to(device)


def _central_square(frame: Array, size: int) -> Array:
    side = min(frame.shape[:2])
    top, left = ((length - side) // 2 for length in frame.shape[:2])
    method = cv2.INTER_AREA if side > size else cv2.INTER_CUBIC
    return cv2.resize(
        frame[top : top + side, left : left + side], (size, size), interpolation=method
    )


@dataclass(frozen=True)
class Embeddings(Representation):
    """float32 (features,), for each of `count` evenly spaced frames."""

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
        cls, backbone: str, pretrained: bool, weights: str, input_px: int, count: int
    ) -> "Embeddings":
        return cls(
            backbone, pretrained, weights, weights and weights_digest(weights), input_px, count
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
        _network(self, device := network_device(choice))
        return [device]

    def made_by(self, job: Job) -> dict[str, str]:
        return {"device": job.device.partition(":")[0]}

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        import torch

        from actbench.nn.network import choose_precision, in_precision

        assert job.frames
        uses = Counter(
            nearest_indices(min(job.frames, job.frame_limit or job.frames), self.count).tolist()
        )
        chosen = [
            _central_square(frame, self.input_px)
            for index, frame in enumerate(items)
            for _ in range(uses[index])
        ]
        precision = in_precision(choose_precision("auto", job.device), job.device)
        with _one_at_a_time, torch.no_grad(), precision:
            network = _network(self, job.device)
            config = network.pretrained_cfg
            pixels = ((np.stack(chosen) / 255 - config["mean"]) / config["std"]).astype(np.float32)
            features = network(
                torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous().to(job.device)
            )
        yield from features.float().cpu().numpy()
