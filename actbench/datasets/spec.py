"""The files of splits/: what a published dataset holds, and where to get it."""

import tomllib
from dataclasses import dataclass

from actbench._utils.records import adapter
from actbench._utils.resources import shipped_files
from actbench.errors import lookup


@dataclass(frozen=True)
class SplitSpec:
    """The size of each side of an official split, and the digest of its ids."""

    train: int
    test: int
    digest: str


@dataclass(frozen=True)
class Archive:
    """One published file. An address is a mirror, a slash and the name."""

    name: str
    checksum: str  # "sha256:HEX" or "md5:HEX"
    mirrors: tuple[str, ...]
    max_bytes: int  # its size, or a bound where that is not known


@dataclass(frozen=True)
class Spec:
    """A published dataset, as its file in splits/ describes it."""

    title: str
    layout: str
    classes: int
    videos: int
    digest: str  # of the classes in order, and all ids
    splits: tuple[SplitSpec, ...]
    downloads: dict[str, tuple[Archive, ...]]  # each part, and the archives of which any will do
    fps: float | None = None  # of most videos. `predict` brings new ones to it


def official_names() -> list[str]:
    """Return the names of the published datasets."""
    return list(shipped_files("splits"))


def load_spec(name: str) -> Spec:
    """Return the description of the named published dataset."""
    path = lookup(shipped_files("splits"), name, "dataset")
    spec: Spec = adapter(Spec).validate_python(tomllib.loads(path.read_text(encoding="utf-8")))
    return spec
