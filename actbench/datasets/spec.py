"""The files of splits/: what a published dataset holds, and where to get it."""

import tomllib
from dataclasses import dataclass, field
from functools import cache

from actbench._utils.files import shipped_files
from actbench._utils.records import adapter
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


@dataclass(frozen=True)
class PaperList:
    """A list of videos in a paper's repository on GitHub."""

    repository: str
    commit: str
    path: str
    sha256: str
    videos: int

    @property
    def paper(self) -> str:
        return self.repository.partition("/")[2]


@dataclass(frozen=True)
class Papers:
    """One file of splits/papers."""

    not_in_kinetics: tuple[str, ...] = ()  # classes
    lists: dict[str, PaperList] = field(default_factory=dict)


@cache
def load_papers(dataset: str) -> Papers:
    """Return what is known of a dataset, which for a user's own is nothing."""
    path = shipped_files("splits/papers").get(dataset)
    values = tomllib.loads(path.read_text(encoding="utf-8")) if path else {}
    papers: Papers = adapter(Papers).validate_python(values)
    return papers
