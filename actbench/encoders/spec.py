"""What is known of a backbone without running it: its library, its identity, and what it takes."""

import re
import string
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, PlainValidator

from actbench.encoders import hub
from actbench.errors import InputError

Library = Literal["timm", "transformers", "torchvision", "user"]


class Sampling(NamedTuple):
    """The frames in a clip, and the step between them. A step of 0 spreads them over the video."""

    frames: int
    stride: int


IMAGE_SAMPLING = Sampling(frames=5, stride=0)
DEFAULT_INPUT_PX = 224
PERCEPTION_FAMILIES = ("pe_audio_video", "pe_video")

# As torchvision evaluates each. Its frame rates are turned into steps at 30 frames a second.
TORCHVISION_MODELS = {
    "mc3_18": Sampling(16, 2),
    "mvit_v1_b": Sampling(16, 4),
    "mvit_v2_s": Sampling(16, 4),
    "r2plus1d_18": Sampling(16, 2),
    "r3d_18": Sampling(16, 2),
    "s3d": Sampling(128, 2),
    "swin3d_b": Sampling(32, 2),
    "swin3d_s": Sampling(32, 2),
    "swin3d_t": Sampling(32, 2),
}

_KINETICS_CLASS = "abseiling"  # it is in every edition, and in no other common dataset
_KINETICS_CLASS_COUNT = 400

_WITHOUT_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation, "") | {"_": " "})
_PUNCTUATION_AS_SPACES = str.maketrans(dict.fromkeys(string.punctuation, " "))

_FROM_PYTHON = "python:"
_given: dict[str, Any] = {}  # the last module that this process was given under each name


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
    arguments: dict[str, Any] = field(default_factory=dict, compare=False)  # for that maker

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


def absolute(path: str) -> str:
    """Return a path as a worker in another folder needs it, or "" for none."""
    return path and str(Path(path).expanduser().absolute())


def has_kinetics_labels(config: dict[str, Any]) -> bool:
    """Return whether a config.json shows that its model was trained on Kinetics' labels."""
    family = config.get("model_type")
    labels = (config.get("id2label") or {}).values()
    if family == "vivit" and len(labels) == _KINETICS_CLASS_COUNT:  # Google's are LABEL_0 and so on
        return True
    return family == "xclip" or _KINETICS_CLASS in labels


def library_of(name: str) -> Library:
    """Return the library that builds the backbone of that name."""
    if name.startswith(_FROM_PYTHON) or name.lower().endswith(".py") or ".py:" in name.lower():
        return "user"
    if name.partition(".")[0] in TORCHVISION_MODELS:
        return "torchvision"
    if "/" in name or "\\" in name:
        return "transformers"
    if Path(name, "config.json").is_file() and not _is_timm_name(name):
        return "transformers"
    return "timm"


def _is_timm_name(name: str) -> bool:
    import timm

    return timm.is_model(name)


class GivenModule(str):
    """The name of a module, class or function that was given from Python. It carries that too."""

    given: Any

    @classmethod
    def of(cls, given: Any) -> Self:
        name = cls(_FROM_PYTHON + getattr(given, "__name__", type(given).__name__))
        name.given = given
        return name

    def __eq__(self, other: object) -> bool:
        if isinstance(other, GivenModule):
            return other.given is self.given
        return str(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(str(self))

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _as_name(value: Any) -> str:
    if isinstance(value, GivenModule):
        return value
    if isinstance(value, str) and value in _given:
        return GivenModule.of(_given[value])
    if isinstance(value, str | Path):
        return str(value)
    if not callable(value) or "torch" not in sys.modules:
        raise ValueError("it must be a model's name or folder, or a torch module or its class")
    name = GivenModule.of(value)
    _given[str(name)] = value
    return name


AnyBackbone = Annotated[
    str,
    PlainValidator(_as_name, json_schema_input_type=str),
    Field(
        description="A timm name, a Hugging Face name or folder, a torchvision video model,"
        " or FILE.py:NAME"
    ),
]

Revision = Annotated[
    str, Field(description="A commit, tag or branch of a model on huggingface.co. Empty is main")
]


def split_arguments(name: str) -> tuple[str, str]:
    """Return a name such as `enc.py:Enc[width=16]` without its brackets, and what they hold."""
    match = re.fullmatch(r"(.*\.py:\w+)\s*\[(.*)\]", name, re.IGNORECASE)
    return (match[1], match[2]) if match else (name, "")


def load_user_object(name: str) -> Any:
    """Return the module, class or function behind the name of a user's backbone."""
    from actbench._utils.user_files import run_file

    if isinstance(name, GivenModule):
        return name.given
    if name.startswith(_FROM_PYTHON):
        raise InputError(
            f"The backbone {name} was an object in another Python process. Give it to"
            " actbench.run in this one, which reuses its saved runs, or name it as FILE.py:NAME."
        )
    name, _ = split_arguments(name)
    file, _, member = name.rpartition(":")
    if not file.lower().endswith(".py") or not member:
        file = name.rstrip(":")
        raise InputError(f"Name the module or its class after the file, as in {file}:NAME.")
    members = vars(run_file(Path(file).expanduser().resolve()))
    if not callable(members.get(member)):
        raise InputError(f"{file} has no torch module, class or function named {member}.")
    return members[member]


def _as_for_siglip(text: str) -> str:
    return " ".join(text.translate(_WITHOUT_PUNCTUATION).lower().split())


def _as_for_videoprism(text: str) -> str:
    return " ".join(text.translate(_PUNCTUATION_AS_SPACES).lower().split()) + "."


# What a model's authors do to a text before its tokenizer, where transformers leaves that out.
# Their names are in the keys of runs.
CLEANERS: dict[str, Callable[[str], str]] = {
    "": str,
    "siglip": _as_for_siglip,
    "videoprism": _as_for_videoprism,
}


def text_cleaner_name(spec: BackboneSpec) -> str:
    """Return the name of the cleaning that a backbone's texts need, or "" for none."""
    if spec.family == "videoprism":
        return "videoprism"
    if spec.family not in ("siglip", "siglip2"):
        return ""
    # SigLIP 2 mostly has the model type of SigLIP, but not its tokenizer, which cleans.
    settings = hub.read_settings(spec.name, spec.revision, "tokenizer_config.json")
    return "" if settings.get("tokenizer_class") == "SiglipTokenizer" else "siglip"
