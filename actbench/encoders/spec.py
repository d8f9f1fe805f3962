"""What is known of a backbone without running it: its identity, and what it takes and gives."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from actbench._utils.records import weights_digest
from actbench.encoders import hub
from actbench.encoders.names import TORCHVISION_MODELS, Library, Sampling, given_object, library_of
from actbench.errors import InputError

IMAGE_SAMPLING = Sampling(frames=5, stride=0)
DEFAULT_INPUT_PX = 224
PERCEPTION_FAMILIES = ("pe_audio_video", "pe_video")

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
_KINETICS_CLASS = "abseiling"  # it is in every edition, and in no other common dataset
_KINETICS_CLASS_COUNT = 400


@dataclass(frozen=True)
class BackboneSpec:
    """A backbone. Two that are equal give the same features."""

    library: Library
    name: str  # as the user gave it, but a folder's is absolute
    pretrained: bool = True
    weights: str = ""  # a file, if the user gave one
    weights_sha256: str = ""
    revision: str = ""  # the hub's commit, or the digest of a folder or of a user's module
    family: str = ""  # the model_type of a transformers model
    is_classifier: bool = False  # a transformers model that was saved with such a head
    is_video: bool = False
    sampling: Sampling = IMAGE_SAMPLING
    has_scaled_stride: bool = False  # it has more frames than its family, and so a shorter stride
    has_fixed_length: bool = False  # it takes no other number of frames
    input_px: int = 0  # 0 where the library's preprocessing sets it
    has_text: bool = False
    kinetics_labels: bool = False  # it is known to have been trained on them
    given: Any = field(default=None, compare=False, repr=False)  # the user's module or its maker

    @property
    def is_on_hub(self) -> bool:
        return self.library == "transformers" and not hub.is_folder(self.name)

    @property
    def is_local(self) -> bool:
        """Whether it is known by its content, so that its name and place do not matter."""
        return self.library in ("transformers", "user") and not self.is_on_hub

    @property
    def key_values(self) -> dict[str, str]:
        """What a run's key holds besides its name. A saved run asks for that revision again."""
        if not self.revision:
            return {}
        return {"revision" if self.is_on_hub else "backbone_digest": self.revision}

    def frame_count(self, wanted: int) -> int:
        """Return the frames in a clip, given the user's choice, which is 0 for the model's own."""
        own = self.sampling.frames
        if self.has_fixed_length and wanted not in (0, own):
            raise InputError(
                f"{self.name} takes {own} frames, not {wanted}. To see more, use more clips."
            )
        return wanted or own


def has_kinetics_labels(config: dict[str, Any]) -> bool:
    """Return whether a config.json shows that its model was trained on Kinetics' labels."""
    family = config.get("model_type")
    labels = (config.get("id2label") or {}).values()
    if family == "vivit" and len(labels) == _KINETICS_CLASS_COUNT:  # Google's are LABEL_0 and so on
        return True
    return family == "xclip" or _KINETICS_CLASS in labels


def _timesformer_stride(frames: int) -> int:
    """Return the authors' 32 for 8 frames, 16 for 16 and 4 for 96, and for others one between."""
    return min(max(256 // frames, 4), 32)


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


def absolute(path: str) -> str:
    """Return a path as a worker in another folder needs it, or "" for none."""
    return path and str(Path(path).expanduser().absolute())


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
    from actbench.encoders.user_modules import describe  # it imports torch

    return describe(replace(spec, given=given_object(name)))
