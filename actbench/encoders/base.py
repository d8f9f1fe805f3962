"""The interface of every backbone, and the helpers that those of several libraries share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from actbench._utils.arrays import Array, Bytes
from actbench._utils.opencv import cv2
from actbench.encoders.spec import BackboneSpec
from actbench.errors import InputError

_USUAL_LOGIT_SCALE = 100.0  # CLIP's


class Encoder(nn.Module, ABC):
    """A model without its classifier. A view is a clip, or one frame for an image model."""

    compares_by_cosine = True  # or else by the dot product of a video's and a text's features

    @abstractmethod
    def preprocess(self, frames: Bytes) -> Tensor:
        """Return RGB frames (time, h, w, 3) as the model takes them: (time, 3, height, width)."""

    @abstractmethod
    def forward(self, views: Tensor) -> Tensor:
        """Return the features (n, features) of views (n, time, channel, height, width)."""

    def embed(self, views: Tensor) -> Tensor:
        """Return what is cached of each view: its features, or rows of which they are the first."""
        features: Tensor = self(views)
        return features

    @abstractmethod
    def tokens(self, views: Tensor) -> Tensor:
        """Return what its last layer gives before any pooling, as (n, tokens, features)."""

    def parameter_count(self) -> int:
        """Return how many parameters it has for videos."""
        return sum(parameter.numel() for parameter in self.parameters())

    def keep_only_vision(self) -> None:
        """Drop the large parts that `forward` does not use."""

    def encode_text(self, texts: Sequence[str]) -> Tensor:
        """Return the features (texts, features), if the model has a text tower."""
        raise NotImplementedError

    def logit_scale(self) -> float:
        """Return the factor that makes a logit of the similarity of a video and a text."""
        return _USUAL_LOGIT_SCALE

    def adapt_text(self, texts: Tensor, embedded: Tensor) -> Tensor:
        """Return the texts' features (n, texts, features) for each view that `embed` gave."""
        return texts.expand(len(embedded), -1, -1)


def as_tokens(output: Tensor) -> Tensor:
    """Return tokens as they are, and a map (n, features, ...) with a token for each place."""
    return output if output.ndim == 3 else output.flatten(2).transpose(1, 2)


@torch.no_grad()
def checked_forward(
    encoder: Callable[[Tensor], Tensor], spec: BackboneSpec, views: Tensor
) -> Tensor:
    """Return the features of some views, or raise an error that says what the model was given."""
    try:
        features: Tensor = encoder(views)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # anything can happen in a model
        count, frames, channels, height, width = views.shape
        given = f"images of the shape {(count, channels, height, width)}"
        if spec.is_video:
            given = f"clips of {frames} frames of {width}x{height} with {channels} channels"
        hint = ""
        if spec.library == "user":
            hint = (
                " A module gets (n, channels, time, height, width) if it has a Conv3d or an"
                " attribute num_frames, and else (n, channels, height, width)."
            )
        raise InputError(
            f"The backbone {spec.name} fails on {given}: {type(error).__name__}:"
            f" {error!s:.300}.{hint}"
        ) from error
    return features


def central_square(frame: Array, size_px: int) -> Array:
    """Return the frame's largest central square, resized to `size_px` a side."""
    height, width = frame.shape[:2]
    side = min(height, width)
    top = (height - side) // 2
    left = (width - side) // 2
    square = frame[top : top + side, left : left + side]
    interpolation = cv2.INTER_AREA if side > size_px else cv2.INTER_CUBIC
    return cv2.resize(square, (size_px, size_px), interpolation=interpolation)


def normalised_squares(
    frames: Bytes, size_px: int, mean: Sequence[float], std: Sequence[float]
) -> Tensor:
    """Return each frame's central square, scaled to 0 to 1 and then standardised."""
    levels = np.arange(256)[:, None, None].repeat(3, axis=2)
    table = ((levels / 255 - mean) / std).astype(np.float32)
    normalised = np.stack([cv2.LUT(central_square(frame, size_px), table) for frame in frames])
    return torch.from_numpy(normalised).permute(0, 3, 1, 2).contiguous()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's generator on the CPU for a while, and then give the caller's state back."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
