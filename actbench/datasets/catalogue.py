"""What a dataset's lists say, before any video has been read."""

from dataclasses import dataclass
from pathlib import Path

from actbench.datasets.manifest import Split


@dataclass(frozen=True)
class Lists:
    classes: tuple[str, ...]
    groups: dict[str, str]  # the source group of every video, by id
    splits: tuple[Split, ...]


@dataclass(frozen=True)
class Catalogue:
    """Lists, joined with the files that were found for them."""

    name: str
    lists: Lists
    paths: dict[str, Path]  # by id
    sources: tuple[Path, ...]
    generated: bool = False
