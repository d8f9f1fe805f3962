"""A user's videos as a `Listing`: a row for each, in named columns.

A labels file gives its own columns, and every level of folders is a column too. `formats.py` and
`class_folders.py` make a listing, and `columns.py` says what each column is.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from actbench.errors import abbreviate, option
from actbench.readers.contents import Contents, VideoFile
from actbench.readers.files import is_video
from actbench.readers.roles import CLASS, IGNORE, SIDES, Roles, folded, side_named
from actbench.readers.video_index import VideoIndex
from actbench.video.frame_folder import is_picture

TIME_ROLES = ("start", "end", "start_frame", "end_frame")
COLUMN_ROLES = ("video", "label", "group", "split", "fold", *TIME_ROLES, IGNORE)
ROLES = (*COLUMN_ROLES, *SIDES, CLASS)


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

    def with_values(self, name: str, values: list[str]) -> "Listing":
        """Return the listing with other values in one column."""
        columns = [
            replace(column, values=values) if column.name == name else column
            for column in self.columns
        ]
        return replace(self, columns=columns)

    def without(self, column: Column, values: Collection[str], reason: str) -> "Listing":
        """Return the listing without the videos that have one of the values."""
        dropped = set(values)
        rows = [row for row, value in enumerate(column.values) if value not in dropped]
        if len(rows) == len(self.videos):
            return self
        if not rows:
            raise ValueError(f"no video is left without {abbreviate(values)}")
        count = len(self.videos) - len(rows)
        return Listing(
            [self.videos[row] for row in rows],
            [replace(kept, values=[kept.values[row] for row in rows]) for kept in self.columns],
            [*self.unused, f"the videos of {abbreviate(values)} ({count:,}), {reason}"],
            self.notes,
        )

    def without_ignored(self, name: str, roles: Roles) -> "Listing":
        """Return the listing without the videos whose value in a column the mapping ignores."""
        headings = {column.name.casefold() for column in self.columns}
        column = self.column(name)
        values = (value for value in column.distinct if value.casefold() not in headings)
        ignored = [value for value in values if roles.among(value, [IGNORE])]
        return self.without(column, ignored, f"as {option('mapping')} says")


def joined(listings: Sequence[Listing]) -> Listing:
    """Return the rows of all. A column that a file lacks is empty in its rows."""
    columns = {folded(column.name): column for listing in listings for column in listing.columns}
    values: dict[str, list[str]] = {key: [] for key in columns}
    for listing in listings:
        own = {folded(column.name): column.values for column in listing.columns}
        for key in columns:
            values[key] += own.get(key, [""] * len(listing.videos))
    return Listing(
        videos=[video for listing in listings for video in listing.videos],
        columns=[replace(column, values=values[key]) for key, column in columns.items()],
        unused=list(dict.fromkeys(text for listing in listings for text in listing.unused)),
        notes=list(dict.fromkeys(text for listing in listings for text in listing.notes)),
    )


def level_columns(sources: Sequence[str], folders: Sequence[Sequence[str]]) -> list[Column]:
    """Return a column for each level of the videos' folders.

    `level0` holds each video's source folder, if there are several, and `level1` the next.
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
    """The folders that a user gave as `source`, and the videos that a list can name in them."""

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

    @cached_property
    def _previews(self) -> set[VideoFile]:
        """The stacks that are not clips. A list must name one in full."""
        return set(self.contents.stacks).difference(self.contents.videos)

    @cached_property
    def _by_path(self) -> VideoIndex[VideoFile]:
        files = [*self.contents.files, *self.contents.frame_folders]
        return VideoIndex(("/".join(file.parts), file) for file in files)

    @cached_property
    def by_ending(self) -> VideoIndex[VideoFile]:
        """The videos by paths that start a little above their source folders."""
        files = [
            file
            for file in self.contents.files
            if is_video(file.parts[-1]) or is_picture(file.parts[-1])
            if file not in self._previews
        ]
        return VideoIndex(
            ("/".join([*file.folder.parts[-3:], *file.parts]), file)
            for file in [*files, *self.contents.frame_folders]
            if file.folder
        )

    def at(self, path: str) -> list[VideoFile]:
        """Return the files that have this path below a folder, or else this path and a suffix."""
        files = self._by_path.at(path)
        return files if is_picture(path) else [file for file in files if file not in self._previews]

    def only_one(self, row: VideoFile, files: list[VideoFile], side: str | None) -> VideoFile:
        """Return a list's row as the one file that fits it, or as it is if none does.

        `side` is the one that the list is named for, which tells `train/1.mp4` from `test/1.mp4`.
        """

        def is_of_side(file: VideoFile) -> bool:
            return side in map(side_named, [self.names[file.folder], *file.parts[:-1]])

        if side and len(files) > 1:
            files = list(filter(is_of_side, files)) or files
        if len(files) > 1:
            raise ValueError(
                f"line {row.line}: {row.written} may be {files[0].path} or {files[1].path}"
            )
        return replace(files[0], line=row.line, written=row.written) if files else row


def listed_video(line: int, written: str) -> VideoFile:
    """Return a video that a line names, and that has not been looked for."""
    if not written:
        raise ValueError(f"line {line} has no video. Give every row one")
    if re.search("[\0-\x1f]", written):
        raise ValueError(f"line {line} has a control character or a stray quote in its video")
    parts = PurePosixPath(written.replace("\\", "/")).parts
    return VideoFile(None, parts, line=line, written=written)


def _below(row: VideoFile, base: Path | None, folders: Folders) -> VideoFile:
    """Return a row with its path below a source folder, and with that folder if it is plain."""
    whole = None
    if row.parts[:1] == ("/",) or Path(row.written).is_absolute():
        whole = Path(row.written).parent.resolve() / row.parts[-1]
    elif row.parts and ".." not in row.parts:
        if base is None:
            return row
        whole = base.joinpath(*row.parts)
    for folder in folders.paths:
        if whole and folder in whole.parents:
            return replace(row, folder=folder, parts=whole.relative_to(folder).parts)
    raise ValueError(
        f"line {row.line}: {row.written} is not a path below the {option('source')} folder"
    )


def with_files(
    listing: Listing, folders: Folders, side: str | None, base: Path | None = None
) -> Listing:
    """Return the listing with the file of each row that has one.

    Only if no path starts in a source folder are they looked for at any depth.

    Args:
        side: The one that the labels file is named for.
        base: The folder that its paths start in, if its format says.
    """
    rows = [_below(row, base, folders) for row in listing.videos]
    starts_in_source = any(row.folder or folders.at("/".join(row.parts)) for row in rows)
    find = folders.at if starts_in_source else folders.by_ending.ending_in
    stack_folders = {stack.parts[:-1] for stack in folders.contents.stacks}
    videos = []
    for row in rows:
        files = [file for file in find("/".join(row.parts)) if row.folder in (None, file.folder)]
        if not files and row.parts in stack_folders:
            raise ValueError(
                f"line {row.line}: the pictures in {row.written} have several pages, so each is a"
                " video. Give each its own row"
            )
        videos.append(folders.only_one(replace(row, folder=None), files, side))
    notes = list(listing.notes)
    first = next((video for video in videos if video.folder), None)
    if first and not starts_in_source:
        notes.append(f"Videos: by the ends of their paths, so {first.written} is {first.path}.")
    return replace(listing, videos=videos, notes=notes)
