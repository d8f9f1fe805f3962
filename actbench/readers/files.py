"""Finds files, at any depth, in the folders that a user gave."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from actbench.errors import InputError, option
from actbench.video.frame_folder import is_picture

MAX_FILES = 2_000_000
MAX_PICTURES = 200_000_000  # which are counted apart, as a clip may be a folder of frames
VIDEO_SUFFIXES = (
    *(".avi", ".mkv", ".mov", ".mp4", ".webm"),
    *(".3gp", ".flv", ".m2ts", ".m4v", ".mpeg", ".mpg", ".mts", ".ogv", ".wmv"),
    *(".gif", ".ts"),
)
_SYSTEM_NAMES = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


def is_hidden(name: str) -> bool:
    """Return whether a file or folder is one that a system makes, and users do not see."""
    return name.startswith(".") or name in _SYSTEM_NAMES


def is_video(name: str) -> bool:
    """Return whether a file's name has a video's suffix."""
    return name.lower().endswith(VIDEO_SUFFIXES)


def is_gif(name: str) -> bool:
    """Return whether a file's name is a GIF's, which may be a clip or only a picture of one."""
    return name.lower().endswith(".gif")


def _leads_back(folder: Path, ancestors: Sequence[Path]) -> bool:
    return any(ancestor.is_relative_to(folder) for ancestor in ancestors)


def walk_folders(source: Path, skip: Path | None = None) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder from `source` down with the names of its files, through links too.

    Hidden ones and `skip` are left out. A broken link counts as a file, so that its video is
    missed, not forgotten.
    """
    count = 0
    pictures = 0
    pending = [(source, [source.resolve()])]
    while pending:
        folder, ancestors = pending.pop()
        with os.scandir(folder) as listing:
            visible = (entry for entry in listing if not is_hidden(entry.name))
            entries = sorted(visible, key=lambda entry: entry.name)
        count += len(entries)
        pictures += sum(is_picture(entry.name) for entry in entries)
        if count - pictures > MAX_FILES or pictures > MAX_PICTURES:
            raise InputError(
                f"{source} passes the limit of {MAX_FILES:,} files and {MAX_PICTURES:,} pictures."
            )
        yield folder, [entry.name for entry in entries if not entry.is_dir()]
        for entry in filter(os.DirEntry.is_dir, reversed(entries)):
            real = (folder / entry.name).resolve()
            if real != skip and not _leads_back(real, ancestors):
                pending.append((folder / entry.name, [*ancestors, real]))


def walk_files(source: Path, skip: Path | None = None) -> Iterator[Path]:
    """Yield every file that `walk_folders` finds."""
    return (folder / name for folder, names in walk_folders(source, skip) for name in names)


class FileIndex:
    """Finds the files below some folders by name, in any letter case."""

    def __init__(self, folders: Sequence[Path], skip: Path | None = None) -> None:
        self.where = ", ".join(map(str, folders))
        self._paths: dict[str, list[Path]] = defaultdict(list)
        for folder in folders:
            for path in filter(Path.is_file, walk_files(folder, skip)):
                self._paths[path.name.lower()].append(path)

    def names(self) -> list[str]:
        """Return every file's name, in lower case."""
        return sorted(self._paths)

    def find(self, name: str) -> Path | None:
        """Return the file of that name. Copies are fine, but files that differ are an error."""
        paths = self._paths.get(name.lower(), [])
        for other in paths[1:]:
            if not other.samefile(paths[0]) and not filecmp.cmp(paths[0], other, shallow=False):
                raise InputError(
                    f"Two different files have the same name: {paths[0]} and {other}."
                    f" Give {option('source')} folders that hold only one of them."
                )
        return paths[0] if paths else None
