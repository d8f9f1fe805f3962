"""Finds the files that a list names: by their paths, with or without a suffix, at any depth."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from actbench.readers.contents import VideoFile
from actbench.readers.files import is_video
from actbench.readers.labels.listing import Folders
from actbench.readers.labels.sides import side_named
from actbench.readers.labels.table import Table
from actbench.readers.roles import folded
from actbench.video.frame_folder import is_picture

Parts = tuple[str, ...]


def _without_suffix(name: str) -> str:
    return name.rpartition(".")[0] if is_video(name) else name


class VideoIndex:
    """The files and folders of frames below --from. Names compare as on macOS and Windows."""

    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self._by_path = defaultdict(list)
        self._by_bare_path = defaultdict(list)
        self._by_ending = defaultdict(list)
        clips = set(folders.contents.videos)
        self.stack_folders = {stack.parts[:-1] for stack in folders.contents.stacks}
        for file in [*folders.contents.files, *folders.contents.frame_folders]:
            assert file.folder
            path = folded("/".join(file.parts))
            self._by_path[path].append(file)
            endings = [_without_suffix(path)] if is_video(path) or file.frames else []
            if is_picture(path) and not file.frames and file in clips:
                # Only a stack that is named in full is meant by a picture's name.
                endings = [path.rpartition(".")[0], path]
            if endings and not file.frames:
                self._by_bare_path[endings[0]].append(file)
            for ending in endings:
                parts = folded(f"{'/'.join(file.folder.parts[-3:])}/{ending}").split("/")
                for start in range(len(parts)):
                    self._by_ending["/".join(parts[start:])].append(file)

    def at(self, parts: Parts) -> list[VideoFile]:
        """Return the files that have this path below a folder, or else this path and a suffix."""
        path = folded("/".join(parts))
        near = self._by_path.get(path) or self._by_bare_path.get(path, [])
        return [each for each in near if each.parts == parts] or near

    def ending_in(self, parts: Parts) -> list[VideoFile]:
        """Return the videos whose path ends so, whatever their suffix if none has this one."""
        near = self._by_ending.get(_without_suffix(folded("/".join(parts))), [])
        return [each for each in near if folded(each.parts[-1]) == folded(parts[-1])] or near

    def like(self, written: str) -> list[VideoFile]:
        """Return the videos that a text could stand for, going by as much of its end as fits."""
        parts = tuple(written.replace("\\", "/").rstrip("/").split("/"))
        endings = (self.ending_in(parts[start:]) for start in range(len(parts)))
        return next(filter(None, endings), [])


def _below(
    written: str, base: Path | None, folders: Sequence[Path], line: int
) -> tuple[Path | None, Parts]:
    """Return a row's --from folder, if its path shows which, and its path below that."""
    if not written:
        raise ValueError(f"line {line} has no video. Give every row one")
    if re.search("[\0-\x1f]", written):
        raise ValueError(f"line {line} has a control character or a stray quote in its video")
    path = PurePosixPath(written.replace("\\", "/"))
    whole = None
    if path.is_absolute() or Path(written).is_absolute():
        whole = Path(written).parent.resolve() / path.name
    elif ".." not in path.parts and path.parts:
        if base is None:
            return None, path.parts
        whole = base.joinpath(*path.parts)
    for folder in folders:
        if whole and folder in whole.parents:
            return folder, whole.relative_to(folder).parts
    raise ValueError(f"line {line}: {written} is not a path below the --from folder")


def of_side(files: list[VideoFile], side: str | None, folders: Folders) -> list[VideoFile]:
    """Return those of several files that lie in a folder named for a side, if any does."""
    if len(files) < 2 or side is None:
        return files

    def is_of_side(file: VideoFile) -> bool:
        return side in map(side_named, [folders.names[file.folder], *file.parts[:-1]])

    return list(filter(is_of_side, files)) or files


def find_videos(
    table: Table, side: str | None, index: VideoIndex
) -> tuple[list[VideoFile], list[str]]:
    """Return each row's file, and a note if the paths were not taken as they are written.

    Only if no path starts in a --from folder are they looked for at any depth. `side` is the one
    that the file is named for, which tells `train/1.mp4` from `test/1.mp4`.
    """
    rows = [
        _below(written, table.base, index.folders.paths, line)
        for line, written in zip(table.lines, table.videos, strict=True)
    ]
    find: Callable[[Parts], list[VideoFile]] = index.at
    if not any(folder or index.at(parts) for folder, parts in rows):
        find = index.ending_in
    videos = []
    for line, written, (folder, parts) in zip(table.lines, table.videos, rows, strict=True):
        near = find(parts)
        near = [each for each in near if each.folder == folder] if folder else near
        file, *rivals = of_side(near, side, index.folders) or [VideoFile(None, parts)]
        if not file.folder and parts in index.stack_folders:
            raise ValueError(
                f"line {line}: the pictures in {written} have several pages, so each is a video."
                " Give each its own row"
            )
        if rivals:
            raise ValueError(f"line {line}: {written} may be {file.path} or {rivals[0].path}")
        videos.append(replace(file, line=line))
    if find == index.at:
        return videos, []
    pairs = ((name, file) for name, file in zip(table.videos, videos, strict=True) if file.folder)
    notes = (f"Videos: by the ends of their paths, so {name} is {f.path}." for name, f in pairs)
    first = next(notes, None)
    return videos, [first] if first else []
