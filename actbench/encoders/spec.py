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

# Configs seldom hold a stride, so it is that of each family's paper.
_VIDEO_FAMILIES = {
    "timesformer": Sampling(8, 32),
    "videomae": Sampling(16, 4),
    "vivit": Sampling(32, 2),
    "vjepa2": Sampling(64, 4),
    "xclip": Sampling(8, 0),
}
_FAMILIES_OF_FIXED_LENGTH = ("videomae", "vivit", "xclip")
_HUB_ADDRESS = re.compile(r"((https?://)?(huggingface|hf)\.co/|hf[-_]hub:)(?P<name>[^/]+/[^/?#]+)")
_KINETICS_CLASS = "abseiling"  # it is in every edition, and in no other common dataset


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
    is_video: bool = False
    sampling: Sampling = IMAGE_SAMPLING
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


def _from_config(spec: BackboneSpec) -> BackboneSpec:
    """Return the spec with what the config.json of a transformers model says."""
    config, revision = hub.read_config(spec.name, spec.revision)
    family = config.get("model_type", "")
    settings = {**config, **(config.get("vision_config") or {})}
    usual = _VIDEO_FAMILIES.get(family)
    frames = settings.get("num_frames") or settings.get("frames_per_clip")
    is_video = bool(usual or frames)
    usual = usual or IMAGE_SAMPLING
    stride = settings.get("sampling_rate") or usual.stride
    labels = (config.get("id2label") or {}).values()
    return replace(
        spec,
        name=spec.name if spec.is_on_hub else absolute(spec.name),
        revision=revision,
        family=family,
        is_video=is_video,
        sampling=Sampling(frames or usual.frames, stride) if is_video else IMAGE_SAMPLING,
        has_fixed_length=family in _FAMILIES_OF_FIXED_LENGTH,
        has_text="text_config" in config,
        kinetics_labels=spec.pretrained and (family == "xclip" or _KINETICS_CLASS in labels),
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
