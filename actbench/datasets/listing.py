"""What a reader says of a user's videos: a row for each, in named columns.

A labels file gives its own columns, and every level of folders is a column too. A reader of
another format need only return a `Listing`; `columns.py` then decides what each column is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from actbench._utils.roles import IGNORE, Roles
from actbench.datasets.files import walk_files
from actbench.errors import some

COLUMN_ROLES = ("video", "label", "group", "split", "fold", IGNORE)
VALUE_ROLES = ("train", "test", IGNORE)
ROLES = tuple(dict.fromkeys([*COLUMN_ROLES, *VALUE_ROLES]))


@dataclass(frozen=True)
class VideoFile:
    """A video that was found, or that a file lists."""

    folder: Path | None  # the --from folder; None if the video is listed but not there
    parts: tuple[str, ...]  # its path below that folder
    line: int = 0  # in the labels file

    @property
    def path(self) -> Path | None:
        return self.folder and self.folder.joinpath(*self.parts)

    @property
    def place(self) -> str:
        """Where a message sends the user."""
        return f"line {self.line}" if self.line else str(self.path)


@dataclass(frozen=True)
class Column:
    """A value for each video."""

    name: str
    values: list[str]
    is_level: bool = False  # of folders

    @cached_property
    def distinct(self) -> list[str]:
        return sorted(set(self.values) - {""})

    @property
    def source(self) -> str:
        """What a message calls it."""
        return f"the folders of {self.name}" if self.is_level else f"the column {self.name!r}"

    @property
    def title(self) -> str:
        """The same, with some folders' names, as a level's own name says little."""
        return f"{self.source} ({some(self.distinct)})" if self.is_level else self.source

    def settles(self, other: "Column") -> bool:
        """Return whether videos that share a value here always share one in the other column."""
        return len(set(zip(self.values, other.values, strict=True))) == len(set(self.values))

    def repeats(self, other: "Column") -> bool:
        """Return whether both columns divide the videos in the same way."""
        return self.settles(other) and other.settles(self)


@dataclass(frozen=True)
class Listing:
    """The videos, their columns, and the parts of the input that are in neither."""

    videos: list[VideoFile]
    columns: list[Column]
    unused: list[str] = field(default_factory=list)

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def without(self, column: Column, values: Sequence[str], reason: str) -> "Listing":
        """Return the listing without the videos that have one of the values."""
        dropped = set(values)
        kept = [i for i, value in enumerate(column.values) if value not in dropped]
        if len(kept) == len(self.videos):
            return self
        if not kept:
            raise ValueError(f"no video is left without {some(values)}")
        count = len(self.videos) - len(kept)
        return Listing(
            [self.videos[i] for i in kept],
            [replace(each, values=[each.values[i] for i in kept]) for each in self.columns],
            [*self.unused, f"the videos of {some(values)} ({count:,}), {reason}"],
        )

    def without_ignored(self, name: str, roles: Roles) -> "Listing":
        """Return the listing without the videos whose value in a column `--map` ignores."""
        column = self.column(name)
        headings = {each.name.casefold() for each in self.columns}
        values = (value for value in column.distinct if value.casefold() not in headings)
        ignored = [value for value in values if roles.among(value, [IGNORE])]
        return self.without(column, ignored, "as --map says")


def level_columns(sources: Sequence[str], folders: Sequence[Sequence[str]]) -> list[Column]:
    """Return a column for each level of the videos' folders.

    `level0` holds each video's --from folder, if there are several, and `level1` the next.
    """
    columns = []
    if len(set(sources) - {""}) > 1:
        columns.append(Column("level0", list(sources), is_level=True))
    for depth in range(max(map(len, folders))):
        values = [names[depth] if depth < len(names) else "" for names in folders]
        columns.append(Column(f"level{depth + 1}", values, is_level=True))
    return columns


@dataclass(frozen=True)
class Folders:
    """The folders that a user gave with --from."""

    paths: Sequence[Path]
    skip: Path | None = None  # the workspace, which may be inside one of them
    archives: Mapping[Path, Path] = field(default_factory=dict)  # of each unpacked folder

    @cached_property
    def names(self) -> dict[Path | None, str]:
        """The shortest ending of each one's path, or its archive's, that tells them all apart."""
        shown = {folder: self.archives.get(folder, folder) for folder in self.paths}
        for length in range(1, max(len(path.parts) for path in shown.values()) + 1):
            names: dict[Path | None, str] = {
                folder: "/".join(path.parts[-length:]) for folder, path in shown.items()
            }
            if len(set(names.values())) == len(names):
                break
        return names

    def __str__(self) -> str:
        return some(str(self.archives.get(folder, folder)) for folder in self.paths)

    def files(self) -> list[VideoFile]:
        """Return every file below them, whatever its suffix."""
        return [
            VideoFile(folder, path.parts[len(folder.parts) :])
            for folder in self.paths
            for path in walk_files(folder, self.skip)
        ]
