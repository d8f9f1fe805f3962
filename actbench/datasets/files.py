"""Finds files, at any depth, in the folders that a user gave."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from actbench.errors import InputError

MAX_FILES = 2_000_000
VIDEO_SUFFIXES = (
    *(".avi", ".mkv", ".mov", ".mp4", ".webm"),
    *(".3gp", ".flv", ".m2ts", ".m4v", ".mpeg", ".mpg", ".mts", ".ogv", ".wmv"),
)
_SYSTEM_NAMES = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


def is_hidden(name: str) -> bool:
    """Return whether a file or folder is one that a system makes, and users do not see."""
    return name.startswith(".") or name in _SYSTEM_NAMES


def is_video(name: str) -> bool:
    """Return whether a file's name has a video's suffix."""
    return name.lower().endswith(VIDEO_SUFFIXES)


def _leads_back(folder: Path, ancestors: Sequence[Path]) -> bool:
    return any(ancestor.is_relative_to(folder) for ancestor in ancestors)


def walk_files(source: Path, skip: Path | None = None) -> Iterator[Path]:
    """Yield every file below `source` and outside `skip` that is not hidden, through links too.

    A broken link counts as a file, so that its video is missed, not forgotten.
    """
    count = 0
    pending = [(source, [source.resolve()])]
    while pending:
        folder, ancestors = pending.pop()
        with os.scandir(folder) as listing:
            entries = sorted((e for e in listing if not is_hidden(e.name)), key=lambda e: e.name)
        count += len(entries)
        if count > MAX_FILES:
            raise InputError(f"{source} passes the limit of {MAX_FILES:,} files.")
        below = []
        for entry in entries:
            path = folder / entry.name
            if not entry.is_dir():
                yield path
                continue
            real = path.resolve()
            if real != skip and not _leads_back(real, ancestors):
                below.append((path, [*ancestors, real]))
        pending += reversed(below)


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
                    " Give --from folders that hold only one of them."
                )
        return paths[0] if paths else None
