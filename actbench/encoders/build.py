"""From a backbone's spec to its encoder."""

import numpy as np
import torch
from torch import Tensor

from actbench.encoders.base import Encoder
from actbench.encoders.spec import BackboneSpec
from actbench.errors import InputError

_TRIAL_FRAME_SHAPE = (240, 320, 3)


def build_encoder(spec: BackboneSpec, input_px: int, **arguments: int) -> Encoder:
    """Return a new encoder on the CPU, in evaluation mode. `arguments` are for a user's class.

    Each library takes seconds to import, so only the one that is needed is.
    """
    if spec.library == "timm":
        from actbench.encoders.timm_models import TimmEncoder

        return TimmEncoder(spec, input_px).eval()
    if spec.library == "torchvision":
        from actbench.encoders.torchvision_models import TorchvisionEncoder

        return TorchvisionEncoder(spec).eval()
    if spec.library == "user":
        from actbench.encoders.user_modules import UserEncoder

        return UserEncoder(spec, input_px, arguments).eval()
    from actbench.encoders.transformers_models import ENCODERS, TransformersEncoder

    return ENCODERS.get(spec.family, TransformersEncoder)(spec).eval()


def blank_frames(count: int, level: int = 0) -> np.typing.NDArray[np.uint8]:
    """Return RGB frames of one grey level."""
    return np.full((count, *_TRIAL_FRAME_SHAPE), level, np.uint8)


@torch.no_grad()
def try_out(encoder: Encoder, spec: BackboneSpec, views: Tensor) -> Tensor:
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
