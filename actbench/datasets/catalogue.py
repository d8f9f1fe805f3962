"""What a dataset's lists say, before any video has been read."""

from dataclasses import dataclass, field
from pathlib import Path

from actbench.datasets.manifest import Origin, Split
from actbench.video.clip import Segment


@dataclass(frozen=True)
class Lists:
    """A dataset's classes, source groups and splits."""

    classes: tuple[str, ...]
    groups: dict[str, str]  # the source group of every video, by id
    splits: tuple[Split, ...]  # if there are none, folds are made
    slashed_classes: dict[str, str] = field(default_factory=dict)  # by id, for names with a /

    def class_of(self, video_id: str) -> str:
        """Return the name of a video's class."""
        return self.slashed_classes.get(video_id, video_id.partition("/")[0])


@dataclass(frozen=True)
class Catalogue:
    """A dataset's lists, joined with the files that were found for them."""

    name: str
    lists: Lists
    paths: dict[str, Path]  # by id
    folders: tuple[Path, ...]
    origin: Origin = field(default_factory=Origin)
    own: bool = False
    generated: bool = False
    groups_given: bool = True  # if not, each video is listed as its own group
    group_column: str | None = None  # or the level of folders that gives the groups
    segments: dict[str, Segment] = field(default_factory=dict)  # by id, unless it is a whole file
    places: dict[str, str] = field(default_factory=dict)  # the line of each segment, by id
