"""What a method is given, and what it must return."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from actbench._utils.arrays import Array, Transform
from actbench._utils.progress import Reporter
from actbench.representations.base import Representation

P = TypeVar("P")
T = TypeVar("T")


class Read(Protocol):
    def __call__(
        self,
        name: str,
        start: int | None = None,
        stop: int | None = None,
        pick: Transform | None = None,
    ) -> Array:
        """The items `[start:stop]` of one of the method's inputs, each passed through `pick`."""


@dataclass(frozen=True, eq=False, repr=False)
class Clip:
    """A video without its name or path, since those spell out its class."""

    frames: int
    read: Read


Derive = Callable[[Representation, Sequence[Clip]], Iterator[Array]]
"""Builds a representation that depends on the fit, and yields each clip's array of it."""


def _outside_a_run(wanted: Representation, clips: Sequence[Clip]) -> Iterator[Array]:
    raise RuntimeError("Only the context that a method is given can derive a representation.")


@dataclass(frozen=True)
class TrainingSet:
    clips: Sequence[Clip]
    labels: Array  # from 0 to class_count - 1; some classes may be absent
    groups: Array  # equal for clips that were cut from one source
    class_count: int
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Computed once for all the models of a fold. `key` holds all that shapes it."""
        if key not in self._kept:
            self._kept[key] = compute()
        value: T = self._kept[key]
        return value


@dataclass(frozen=True)
class Panel:
    """A picture of something learnt."""

    title: str
    values: Array  # (height, width), with NaN for nothing
    signed: bool = False


@dataclass(frozen=True)
class Context:
    seed: int
    device: str  # "auto", "cpu", "cuda", "cuda:N" or "mps"
    reporter: Reporter
    checkpoint: Path | None = None  # a file for a long fit to resume from
    inputs: Mapping[str, Representation] = field(default_factory=dict)  # as the method declared
    derive: Derive = _outside_a_run


@dataclass(frozen=True)
class Start:
    """The pretrained weights that a method uses."""

    name: str | None = None
    file: str = ""  # if the user gave one

    @classmethod
    def of(cls, backbone: str, pretrained: bool, file: str) -> "Start":
        return cls(Path(file).name, file) if file else cls(backbone if pretrained else None)


@dataclass
class FitInfo:
    """How a fit went, for the record."""

    device: str = "cpu"
    precision: str | None = None
    earlier_seconds: float = 0.0  # spent before it resumed
    curve: list[tuple[float, float]] = field(default_factory=list)  # each step's loss and rate


@dataclass(frozen=True)
class NoParameters:
    pass


class Method(ABC, Generic[P]):
    name: ClassVar[str]
    version: ClassVar[int]  # raise it whenever the scores change
    summary: ClassVar[str]
    parameter_class: ClassVar[type[Any]] = NoParameters  # a frozen dataclass
    recipes: ClassVar[Mapping[str, Mapping[str, Any]]] = {}  # named settings
    control: ClassVar[bool] = False  # shown on leaderboards, but tested only when named
    single_threaded: ClassVar[bool] = (
        False  # needs one core and little memory, so pairs run side by side
    )
    shares_training: ClassVar[bool] = False  # under torchrun, every process calls `fit`

    def __init__(self, parameters: P, context: Context) -> None:
        self.parameters, self.context = parameters, context
        self.fit_info = FitInfo()

    @classmethod
    def recipe_values(cls, recipe: str, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        return cls.recipes[recipe]

    @classmethod
    def inputs(cls, parameters: P, flow: Representation) -> dict[str, Representation]:
        """What its clips must be able to read, given the flow that the user chose."""
        return {}

    @classmethod
    def start(cls, parameters: P) -> Start:
        return Start()

    @classmethod
    def deterministic(cls, parameters: P) -> bool:
        """Return whether every seed gives the same scores, so that one run stands for all."""
        return False

    @classmethod
    def panels(cls, state: Mapping[str, Array], classes: Sequence[str]) -> list[Panel]:
        """What `actbench show` draws of a saved model."""
        return []

    @abstractmethod
    def fit(self, training: TrainingSet) -> None: ...

    @abstractmethod
    def predict(self, clips: Sequence[Clip]) -> Array:
        """Class probabilities, (clips, class_count)."""

    @abstractmethod
    def state(self) -> dict[str, Array]:
        """All that `fit` learnt, as arrays of numbers, so that opening it can run no code."""

    @abstractmethod
    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        """Instead of `fit`."""
