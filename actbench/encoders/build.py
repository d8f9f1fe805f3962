"""From a backbone's name to its spec, and from that to its encoder.

Each library takes seconds to import, so only the one that is needed is, and no sooner than that.
"""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from actbench._utils.arrays import Bytes
from actbench._utils.files import weights_digest
from actbench.encoders import hub
from actbench.encoders.spec import (
    DEFAULT_INPUT_PX,
    IMAGE_SAMPLING,
    PERCEPTION_FAMILIES,
    TORCHVISION_MODELS,
    BackboneSpec,
    Sampling,
    absolute,
    has_kinetics_labels,
    library_of,
    load_user_object,
)
from actbench.errors import InputError

if TYPE_CHECKING:  # it imports torch
    from actbench.encoders.base import Encoder

# Configs seldom hold a stride, so it is that of each family's paper.
_VIDEO_FAMILIES = {
    **dict.fromkeys((*PERCEPTION_FAMILIES, "pe_video_encoder"), Sampling(16, 0)),
    "timesformer": Sampling(8, 32),
    "videomae": Sampling(16, 4),
    "videoprism": Sampling(16, 0),
    "videoprism_vision_model": Sampling(16, 0),
    "vivit": Sampling(32, 2),
    "vjepa2": Sampling(64, 4),
    "xclip": Sampling(8, 0),
}
_FAMILIES_OF_FIXED_LENGTH = ("videomae", "videoprism", "videoprism_vision_model", "vivit", "xclip")
_CLASSIFIERS = ("ForImageClassification", "ForVideoClassification")
_HUB_ADDRESS = re.compile(r"((https?://)?(huggingface|hf)\.co/|hf[-_]hub:)(?P<name>[^/]+/[^/?#]+)")

_TRIAL_FRAME_SHAPE = (240, 320, 3)


def resolve(
    name: str, *, pretrained: bool = True, weights: str = "", revision: str = ""
) -> BackboneSpec:
    """Return the spec of a backbone. For a model on the hub, only its config is fetched."""
    if address := _HUB_ADDRESS.match(name):
        raise InputError(f"Name that backbone as {address['name']}.")
    spec = BackboneSpec(
        library=library_of(name),
        name=name,
        pretrained=pretrained,
        weights=absolute(weights),
        weights_sha256=weights_digest(weights) if weights else "",
        revision=revision,
    )
    if revision and not spec.is_on_hub:
        raise InputError(f"{name} is not a model on huggingface.co, so it has no revision.")
    if spec.library == "timm":
        return replace(spec, input_px=DEFAULT_INPUT_PX)
    if spec.library == "torchvision":
        sampling = TORCHVISION_MODELS[name.partition(".")[0]]
        kinetics_labels = pretrained and not weights
        return replace(spec, is_video=True, sampling=sampling, kinetics_labels=kinetics_labels)
    if spec.library == "transformers":
        return _from_config(spec)
    from actbench.encoders.user_modules import inspect_module  # it imports torch

    return inspect_module(replace(spec, given=load_user_object(name)))


def _from_config(spec: BackboneSpec) -> BackboneSpec:
    """Return the spec with what the config.json of a transformers model says."""
    config, revision = hub.read_config(spec.name, spec.revision)
    family = config.get("model_type", "")
    settings = {**config, **(config.get("vision_config") or {})}
    usual = _VIDEO_FAMILIES.get(family)
    frames = settings.get("num_frames") or settings.get("frames_per_clip")
    is_video = bool(usual or frames)
    usual = usual or IMAGE_SAMPLING
    frames = frames or usual.frames
    stride = _timesformer_stride(frames) if family == "timesformer" else usual.stride
    given_stride = settings.get("sampling_rate")
    saved_as = (config.get("architectures") or [""])[0]
    is_classifier = saved_as.endswith(_CLASSIFIERS) and family != "timm_wrapper"
    return replace(
        spec,
        name=spec.name if spec.is_on_hub else absolute(spec.name),
        revision=revision,
        family=family,
        is_classifier=is_classifier,
        is_video=is_video,
        sampling=Sampling(frames, given_stride or stride) if is_video else IMAGE_SAMPLING,
        has_scaled_stride=not given_stride and stride != usual.stride,
        has_fixed_length=family in _FAMILIES_OF_FIXED_LENGTH,
        has_text="text_config" in config and not is_classifier,  # which keeps only the config
        kinetics_labels=spec.pretrained and has_kinetics_labels(config),
    )


def _timesformer_stride(frames: int) -> int:
    """Return the authors' 32 for 8 frames, 16 for 16 and 4 for 96, and for others one between."""
    return min(max(256 // frames, 4), 32)


def build_encoder(spec: BackboneSpec, input_px: int, **arguments: int) -> "Encoder":
    """Return a new encoder on the CPU, in eval mode. `arguments` are for a user's class."""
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


def blank_frames(count: int, level: int = 0) -> Bytes:
    """Return RGB frames of one grey level."""
    return np.full((count, *_TRIAL_FRAME_SHAPE), level, np.uint8)
