"""Finding files, at any depth, in the folders that a user gave."""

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
    return name.startswith(".") or name in _SYSTEM_NAMES


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES)


def _leads_back(folder: Path, way: Sequence[Path]) -> bool:
    return any(earlier.is_relative_to(folder) for earlier in way)


def walk_files(source: Path, skip: Path | None = None) -> Iterator[Path]:
    """Every file below `source` and outside `skip` that is not hidden, through links too.

    A broken link counts as a file, so that its video is missed, not forgotten.
    """
    count, pending = 0, [(source, [source.resolve()])]
    while pending:
        folder, way = pending.pop()
        with os.scandir(folder) as listing:
            entries = sorted((e for e in listing if not is_hidden(e.name)), key=lambda e: e.name)
        if (count := count + len(entries)) > MAX_FILES:
            raise InputError(f"{source} passes the limit of {MAX_FILES:,} files.")
        below = []
        for entry in entries:
            path = folder / entry.name
            if not entry.is_dir():
                yield path
            elif (real := path.resolve()) != skip and not _leads_back(real, way):
                below.append((path, [*way, real]))
        pending += reversed(below)


class FileIndex:
    """Names match in any letter case."""

    def __init__(self, folders: Sequence[Path], skip: Path | None = None) -> None:
        self.where = ", ".join(map(str, folders))
        self._paths: dict[str, list[Path]] = defaultdict(list)
        for folder in folders:
            for path in filter(Path.is_file, walk_files(folder, skip)):
                self._paths[path.name.lower()].append(path)

    def names(self) -> list[str]:
        """In lower case."""
        return sorted(self._paths)

    def find(self, name: str) -> Path | None:
        """The file of that name. Copies are fine, but files that differ are an error."""
        paths = self._paths.get(name.lower(), [])
        for other in paths[1:]:
            if not other.samefile(paths[0]) and not filecmp.cmp(paths[0], other, shallow=False):
                raise InputError(
                    f"Two different files have the same name: {paths[0]} and {other}."
                    " Give --from folders that hold only one of them."
                )
        return paths[0] if paths else None
