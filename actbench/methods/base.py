"""What a method is given, and what it must return."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from actbench._utils.arrays import Array, Transform
from actbench._utils.progress import Reporter
from actbench._utils.registry import Registry
from actbench.representations.base import Representation

P = TypeVar("P")
T = TypeVar("T")


class Read(Protocol):
    def __call__(
        self,
        name: str,
        start: int | None = None,
        stop: int | None = None,
        transform: Transform | None = None,
    ) -> Array:
        """Return the items `[start:stop]` of one of the method's inputs, each transformed."""


@dataclass(frozen=True, eq=False, repr=False)
class Clip:
    """A video without its name or path, since those spell out its class."""

    frames: int
    read: Read
    aspect: float | None = None  # width over height. None stands for 340x256, as published


Derive = Callable[[Representation, Sequence[Clip]], Iterator[Array]]
"""Builds a representation that depends on the fit, and yields each clip's array of it."""


def _outside_a_run(wanted: Representation, clips: Sequence[Clip]) -> Iterator[Array]:
    raise RuntimeError("Only the context that a method is given can derive a representation.")


@dataclass(frozen=True)
class TrainingSet:
    """The labelled clips that a method is fitted on."""

    clips: Sequence[Clip]
    labels: Array  # from 0 to class_count - 1; some classes may be absent
    groups: Array  # equal for clips that were cut from one source
    class_count: int
    classes: Sequence[str] = ()  # their names, by label
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    def subset(self, chosen: Array) -> "TrainingSet":
        """Return the training set of the clips that a mask chooses."""
        return TrainingSet(
            clips=list(compress(self.clips, chosen)),
            labels=self.labels[chosen],
            groups=self.groups[chosen],
            class_count=self.class_count,
            classes=self.classes,
        )

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return a value that all models of a fold compute once. `key` holds all that shapes it."""
        if key not in self._shared:
            self._shared[key] = compute()
        value: T = self._shared[key]
        return value


@dataclass(frozen=True)
class Panel:
    """A picture of something learnt."""

    title: str
    values: Array  # (height, width), with NaN for nothing
    signed: bool = False


@dataclass(frozen=True)
class Context:
    """What a method is told about the run that it is part of."""

    seed: int
    device: str  # "auto", "cpu", "cuda", "cuda:N" or "mps"
    reporter: Reporter
    checkpoint: Path | None = None  # a file for a long fit to resume from
    inputs: Mapping[str, Representation] = field(default_factory=dict)  # as the method declared
    derive: Derive = _outside_a_run
    classes: Sequence[str] = ()  # their names, by label
    runs_left: int = 1  # of this row, with this one, for an estimate of the time


@dataclass(frozen=True)
class Start:
    """The pretrained weights that a method uses."""

    name: str | None = None
    file: str = ""  # if the user gave one
    kinetics: bool = False  # they were trained on Kinetics' labels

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
    """The parameters of a method that has none."""


class Method(ABC, Generic[P]):
    """Fits on labelled clips, and scores unlabelled ones.

    A subclass implements `fit`, `predict`, `state` and `restore`, and names what its clips must be
    able to read in `inputs`. Everything else has a default.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1  # raise it whenever a built-in method's scores change
    summary: ClassVar[str] = ""
    parameter_class: ClassVar[type[Any]] = NoParameters  # a frozen dataclass
    recipes: ClassVar[Mapping[str, Mapping[str, Any]]] = {}  # named settings
    control: ClassVar[bool] = False  # shown on leaderboards, but tested only when named
    single_threaded: ClassVar[bool] = (
        False  # needs one core and little memory, so pairs run side by side
    )
    needs_training: ClassVar[bool] = True  # if not, `fit` gets the class names and no clips
    shares_training: ClassVar[bool] = False  # under torchrun, every process calls `fit`
    uses_aspect: ClassVar[bool] = False  # whether its scores depend on `Clip.aspect`

    def __init__(self, parameters: P, context: Context) -> None:
        self.parameters, self.context = parameters, context
        self.fit_info = FitInfo()

    @classmethod
    def recipe_values(cls, recipe: str, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the parameters that a recipe sets, given the user's own settings."""
        return cls.recipes[recipe]

    @classmethod
    def inputs(cls, parameters: P, flow: Representation) -> dict[str, Representation]:
        """Return what its clips must be able to read, given the flow that the user chose."""
        return {}

    @classmethod
    def check(cls, parameters: P, classes: Sequence[str]) -> None:
        """Raise if it could not run on those classes. It is asked before any video is decoded."""

    @classmethod
    def start(cls, parameters: P) -> Start:
        """Return the pretrained weights that it starts from."""
        return Start()

    @classmethod
    def deterministic(cls, parameters: P) -> bool:
        """Return whether every seed gives the same scores, so that one run stands for all."""
        return False

    @classmethod
    def panels(cls, state: Mapping[str, Array], classes: Sequence[str]) -> list[Panel]:
        """Return the pictures that `actbench show` draws of a saved model."""
        return []

    @abstractmethod
    def fit(self, training: TrainingSet) -> None:
        """Learn from the training clips."""

    @abstractmethod
    def predict(self, clips: Sequence[Clip]) -> Array:
        """Return class probabilities, or logits: (clips, class_count)."""

    def embed(self, clips: Sequence[Clip]) -> Array:
        """Return (clips, features), if it can take part in the protocol `retrieval`."""
        raise NotImplementedError

    @abstractmethod
    def state(self) -> dict[str, Array]:
        """Return all that `fit` learnt as arrays of numbers, so that opening it runs no code."""

    @abstractmethod
    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        """Take on what `state` returned, in place of `fit`."""


FUSIONS = {"two-stream": "spatial+2*temporal", "kvmf": "kvmf-rgb+2*kvmf-flow"}

METHODS: Registry[Method[Any]] = Registry(
    "method", Method, group="actbench.methods", package="actbench.methods", reserved=FUSIONS
)
register = METHODS.register
