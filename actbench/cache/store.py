"""Where each video's representations are, and reading them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Protocol

import numpy as np

from actbench._utils.arrays import Array, Transform
from actbench._utils.progress import Reporter
from actbench.cache.zarr_array import DamagedArrayError, StoredArray
from actbench.errors import CacheError, InputError
from actbench.representations.base import ItemWise, Job, Representation
from actbench.representations.flow import StoredFlow
from actbench.workspace import Workspace


def kind_of(key: str) -> str:
    """Return the name of the representation that a cache key belongs to, such as `flow`."""
    return key.rpartition("-")[0]


@dataclass(frozen=True)
class RecordedFlow(StoredFlow):
    """Cached flow whose code or weights are not at hand. It can be read, but not computed."""

    name = "flow"
    title: str
    recorded: dict[str, Any] = field(hash=False)
    cause: str = ""

    @property
    def definition(self) -> dict[str, Any]:
        return self.recorded

    def _refuse(self) -> NoReturn:
        raise InputError(f"Cannot compute {self.title} flow for more videos. {self.cause}")

    def devices(self, choice: str, reporter: Reporter) -> list[str]:
        self._refuse()

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        self._refuse()


class Items(Protocol):
    """An array of the cache, which is read an item at a time."""

    def __len__(self) -> int: ...

    def items(self, start: int, stop: int, transform: Transform | None = None) -> Iterator[Array]:
        """Yield the items `[start:stop]`, each passed through `transform`."""


@dataclass(frozen=True)
class _Derived:
    """An array that is not stored, but converted from its source as it is read."""

    representation: ItemWise
    source: Items

    def __len__(self) -> int:
        return len(self.source)

    def items(self, start: int, stop: int, transform: Transform | None = None) -> Iterator[Array]:
        if self.representation.pointwise:  # so only the pixels that are kept need converting
            return map(self.representation.convert, self.source.items(start, stop, transform))
        converted = map(self.representation.convert, self.source.items(start, stop))
        return map(transform, converted) if transform else converted


@dataclass(frozen=True)
class Cache:
    """The arrays of a workspace. A video is known here by the SHA-256 of its file alone."""

    workspace: Workspace
    notes_costs: ClassVar[bool] = True  # of what is built in it

    def path(self, representation: Representation, sha256: str) -> Path:
        return self.path_of(representation.key, sha256)

    def path_of(self, key: str, sha256: str) -> Path:
        return self.workspace.cache.joinpath(key, sha256[:2], f"{sha256}.zarr")

    def stored_keys(self) -> list[str]:
        """Return the key of each representation that has a folder."""
        return sorted(path.name for path in self.workspace.cache.glob("[!.]*-*") if path.is_dir())

    def arrays(self, key: str) -> dict[str, Path]:
        """Return the arrays that are stored under a key, by their video's SHA-256."""
        return {path.stem: path for path in (self.workspace.cache / key).glob("??/[!.]*.zarr")}

    def has(self, representation: Representation, sha256: str) -> bool:
        """Return whether the array is stored, with all of its files at their full size."""
        try:
            return StoredArray(self.path(representation, sha256)).is_whole()
        except DamagedArrayError:
            return False

    def open(self, representation: Representation, sha256: str) -> Items:
        """Return the stored array or, failing that, one derived on reading."""
        path = self.path(representation, sha256)
        if path.exists():
            return StoredArray(path)
        if isinstance(representation, ItemWise) and not representation.always_cache:
            return _Derived(representation, self.open(representation.source, sha256))
        raise CacheError(f"The cache lacks {path}. `prepare` makes flow, and `run` the rest.")

    def read(
        self,
        representation: Representation,
        sha256: str,
        start: int | None = None,
        stop: int | None = None,
        transform: Transform | None = None,
    ) -> Array:
        """Return the items `[start:stop]` as one array, each passed through `transform`."""
        array = self.open(representation, sha256)
        start, stop, _ = slice(start, stop).indices(len(array))
        if start >= stop:  # one item gives the empty array its shape and type
            return np.stack(list(array.items(0, 1, transform)))[:0]
        return np.stack(list(array.items(start, stop, transform)))
