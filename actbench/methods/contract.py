"""What a method is given, and what it must return."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from actbench.arrays import Array
from actbench.progress import Reporter
from actbench.representations.base import Representation

P = TypeVar("P")


@dataclass(frozen=True, eq=False, repr=False)
class Clip:
    """A video without its name or path, since those spell out its class."""

    frames: int
    read: Callable[[str, int | None, int | None], Array]
    """`read(name, start, stop)` gives those items of one of the method's inputs."""


@dataclass(frozen=True)
class TrainingSet:
    clips: Sequence[Clip]
    labels: Array  # from 0 to class_count - 1; some classes may be absent
    groups: Array  # equal for clips that were cut from one source
    class_count: int


@dataclass(frozen=True)
class Context:
    seed: int
    device: str  # "auto", "cpu", "cuda" or "cuda:N"
    reporter: Reporter


@dataclass(frozen=True)
class NoParameters:
    pass


class Method(ABC, Generic[P]):
    name: ClassVar[str]
    version: ClassVar[int]  # raise it whenever the scores change
    summary: ClassVar[str]
    parameter_class: ClassVar[type[Any]] = NoParameters  # a frozen dataclass
    recipes: ClassVar[Mapping[str, Mapping[str, Any]]] = {}  # named settings; the first is default
    control: ClassVar[bool] = False  # shown on leaderboards, but tested only when named

    def __init__(self, parameters: P, context: Context) -> None:
        self.parameters, self.context = parameters, context
        self.device = "cpu"  # where it really ran, for the record

    @classmethod
    def inputs(cls, parameters: P, flow: Representation) -> dict[str, Representation]:
        """What its clips must be able to read, given the flow that the user chose."""
        return {}

    @property
    def pretraining(self) -> str | None:
        """The name of the weights that it starts from."""
        return None

    @abstractmethod
    def fit(self, training: TrainingSet) -> None: ...

    @abstractmethod
    def predict(self, clips: Sequence[Clip]) -> Array:
        """Class probabilities, (clips, class_count)."""
