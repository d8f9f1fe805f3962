"""What a reader says of a user's videos: a row for each, in named columns.

A labels file gives its own columns, and every level of folders is a column too. A reader of
another format need only return a `Listing`; `columns.py` then decides what each column is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from actbench.errors import abbreviate
from actbench.readers.contents import Contents, VideoFile
from actbench.readers.roles import CLASS, IGNORE, Roles, folded

TIME_ROLES = ("start", "end", "start_frame", "end_frame")
COLUMN_ROLES = ("video", "label", "group", "split", "fold", *TIME_ROLES, IGNORE)
VALUE_ROLES = ("train", "val", "test", IGNORE, CLASS)
ROLES = tuple(dict.fromkeys([*COLUMN_ROLES, *VALUE_ROLES]))


@dataclass(frozen=True)
class Column:
    """A value for each video."""

    name: str
    values: list[str]
    is_level: bool = False  # of folders
    is_lists: bool = False  # it holds the name of each row's labels file

    @cached_property
    def distinct(self) -> list[str]:
        return sorted(set(self.values) - {""})

    @property
    def source(self) -> str:
        """What a message calls it."""
        if self.is_lists:
            return "the names of the labels files"
        return f"the folders of {self.name}" if self.is_level else f"the column {self.name!r}"

    @property
    def title(self) -> str:
        """The same, with some folders' names, as a level's own name says little."""
        return f"{self.source} ({abbreviate(self.distinct)})" if self.is_level else self.source

    def determines(self, other: "Column") -> bool:
        """Return whether videos that share a value here always share one in the other column."""
        pairs = set(zip(self.values, other.values, strict=True))
        if other.is_level:  # a video that is not there is in no folder
            pairs = {pair for pair in pairs if pair[1]}
        return len(pairs) == len({value for value, _ in pairs})

    def repeats(self, other: "Column") -> bool:
        """Return whether both columns divide the videos in the same way."""
        return self.determines(other) and other.determines(self)


@dataclass(frozen=True)
class Listing:
    """The videos, their columns, and the parts of the input that are in neither."""

    videos: list[VideoFile]
    columns: list[Column]
    unused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on how it was read

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def without(self, column: Column, values: Sequence[str], reason: str) -> "Listing":
        """Return the listing without the videos that have one of the values."""
        dropped = set(values)
        kept = [i for i, value in enumerate(column.values) if value not in dropped]
        if len(kept) == len(self.videos):
            return self
        if not kept:
            raise ValueError(f"no video is left without {abbreviate(values)}")
        count = len(self.videos) - len(kept)
        return Listing(
            [self.videos[i] for i in kept],
            [replace(each, values=[each.values[i] for i in kept]) for each in self.columns],
            [*self.unused, f"the videos of {abbreviate(values)} ({count:,}), {reason}"],
            self.notes,
        )

    def without_ignored(self, name: str, roles: Roles) -> "Listing":
        """Return the listing without the videos whose value in a column `--map` ignores."""
        column = self.column(name)
        headings = {each.name.casefold() for each in self.columns}
        values = (value for value in column.distinct if value.casefold() not in headings)
        ignored = [value for value in values if roles.among(value, [IGNORE])]
        return self.without(column, ignored, "as --map says")


def joined(listings: Sequence[Listing]) -> Listing:
    """Return the rows of all. A column that a file lacks is empty in its rows."""
    names = {folded(column.name): column.name for each in listings for column in each.columns}
    values: dict[str, list[str]] = {key: [] for key in names}
    for each in listings:
        own = {folded(column.name): column.values for column in each.columns}
        for key in names:
            values[key] += own.get(key, [""] * len(each.videos))
    return Listing(
        videos=[video for each in listings for video in each.videos],
        columns=[Column(name, values[key]) for key, name in names.items()],
        unused=list(dict.fromkeys(text for each in listings for text in each.unused)),
        notes=list(dict.fromkeys(text for each in listings for text in each.notes)),
    )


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


def short_names(paths: Sequence[Path]) -> list[str]:
    """Return the shortest endings of the paths that tell them all apart."""
    for length in range(1, max(len(path.parts) for path in paths) + 1):
        names = ["/".join(path.parts[-length:]) for path in paths]
        if len(set(names)) == len(names):
            break
    return names


@dataclass(frozen=True)
class Folders:
    """The folders that a user gave with --from."""

    paths: Sequence[Path]
    skip: Path | None = None  # the workspace, which may be inside one of them
    archives: Mapping[Path, Path] = field(default_factory=dict)  # of each unpacked folder

    @cached_property
    def names(self) -> dict[Path | None, str]:
        """What tells each one, or its archive, from the others."""
        shown = [self.archives.get(folder, folder) for folder in self.paths]
        return dict(zip(self.paths, short_names(shown), strict=True))

    def __str__(self) -> str:
        return abbreviate(str(self.archives.get(folder, folder)) for folder in self.paths)

    @cached_property
    def contents(self) -> Contents:
        """Everything below them."""
        return Contents.of(self.paths, self.skip)
