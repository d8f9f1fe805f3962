"""What `backbone` may be, and which library a name belongs to. No model is opened here."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, PlainValidator

from actbench.errors import InputError

Library = Literal["timm", "transformers", "torchvision", "user"]

_FROM_PYTHON = "python:"
_given: dict[str, Any] = {}  # the last module that this process was given under each name


class Sampling(NamedTuple):
    """The frames in a clip, and the step between them. A step of 0 spreads them over the video."""

    frames: int
    stride: int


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


def _is_timm_name(name: str) -> bool:
    import timm

    return timm.is_model(name)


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


def given_object(name: str) -> Any:
    """Return the module, class or function behind the name of a user's backbone."""
    from actbench._utils.user_files import run_file

    if isinstance(name, GivenModule):
        return name.given
    if name.startswith(_FROM_PYTHON):
        raise InputError(
            f"The backbone {name} was an object in another Python process. Give it to"
            " actbench.run in this one, which reuses its saved runs, or name it as FILE.py:NAME."
        )
    file, _, member = name.rpartition(":")
    if not file.lower().endswith(".py") or not member:
        file = name.rstrip(":")
        raise InputError(f"Name the module or its class after the file, as in {file}:NAME.")
    members = vars(run_file(Path(file).expanduser().resolve()))
    if not callable(members.get(member)):
        raise InputError(f"{file} has no torch module, class or function named {member}.")
    return members[member]
