"""What a representation is: a sequence of equal-shaped items, computed from one video."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, fields, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.progress import Reporter
from actbench._utils.records import digest
from actbench.video.decoder import Decoder

NOT_IN_KEY = {"key": False}  # metadata of a field that another stands for


@dataclass(frozen=True)
class Job:
    """One video, and the means to work on it."""

    path: Path
    decoder: Decoder
    device: str = "cpu"
    frame_limit: int | None = None
    frames: int | None = None  # how many it has, once it is prepared
    threads: Callable[[], int] = lambda: 1  # how many it may use now, as other videos finish
    stream: Callable[["Representation"], Iterator[Array]] = lambda _: iter(())  # a second source


@dataclass(frozen=True)
class Representation(ABC):
    """Subclasses are frozen dataclasses whose fields are all that shapes their output."""

    version: ClassVar[int]  # raise it whenever the output changes
    always_cache: ClassVar[bool] = False  # stored even when it is only a step towards another
    opaque: ClassVar[bool] = False  # items are the bytes of a file, of any length
    trial_frames: ClassVar[int] = 5  # enough to estimate its cost on a CPU

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def source(self) -> "Representation | None":
        """What it is computed from. None means the video file."""
        return None

    @property
    def stored_form(self) -> "Representation":
        """What to store for a method that reads this. The rest is derived on reading."""
        return self

    @property
    def max_stored_bytes(self) -> int | None:
        """If a dataset's would take more than this, it is streamed and never stored."""
        return None

    def effort(self, frames: int) -> int:
        """What the time to compute it grows with."""
        return self.length(frames)

    def length(self, frames: int) -> int:
        """How many items a video of that many frames gives."""
        return self.source.length(frames) if self.source else frames

    def motionless(self, like: Array) -> Array:
        """For items between frames: the item between two equal ones."""
        return np.zeros_like(like)

    def devices(self, choice: str, reporter: Reporter) -> list[str]:
        """Where it can be computed, given the user's choice of device."""
        return ["cpu"]

    def made_by(self, job: Job) -> dict[str, str]:
        """FitInfo to store with it that are no part of its key."""
        return {}

    @abstractmethod
    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        """Turn the source's items into its own, holding a bounded number at a time."""

    @cached_property
    def definition(self) -> dict[str, Any]:
        parameters = {
            field.name: _plain(value)
            for field in fields(self)
            if (value := getattr(self, field.name)) is not self.source
            and field.metadata != NOT_IN_KEY
        }
        return {
            "name": self.name,
            "version": self.version,
            "parameters": parameters,
            "source": self.source.definition if self.source else None,
        }

    @cached_property
    def key(self) -> str:
        return f"{self.name}-{digest(self.definition)[:16]}"


@dataclass(frozen=True)
class ItemWise(Representation):
    """One item for each of its source's, so any range of it can be derived on reading."""

    pointwise: ClassVar[bool] = False  # each pixel depends on that pixel alone
    of: Representation

    @property
    def source(self) -> Representation:
        return self.of

    @abstractmethod
    def convert(self, item: Array) -> Array: ...

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        return map(self.convert, items)


@dataclass(frozen=True)
class Summary(Representation):
    """One item for a whole video."""

    def effort(self, frames: int) -> int:
        return frames

    def length(self, frames: int) -> int:
        return 1


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return {"kind": type(value).__name__, **asdict(value)}
    return value
