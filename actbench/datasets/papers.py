"""What later papers add to a published dataset: their lists, and its overlap with Kinetics."""

import tomllib
from dataclasses import dataclass, field
from functools import cache

from actbench._utils.records import adapter
from actbench._utils.resources import shipped_files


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
