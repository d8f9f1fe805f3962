"""Finding files by name, at any depth, in the folders that a user gave."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from actbench.errors import InputError


def _raise(error: OSError) -> None:
    raise error


class FileIndex:
    """Names match in any letter case. Hidden files and folders are passed over."""

    def __init__(self, sources: Sequence[Path]) -> None:
        self.where = ", ".join(map(str, sources))
        self._paths: dict[str, list[Path]] = defaultdict(list)
        seen: set[Path] = set()
        for source in sources:
            if not source.is_dir():
                cause = "is not a folder. Unpack it first" if source.exists() else "does not exist"
                raise InputError(f"{source} {cause}.")
            for folder, below, names in os.walk(source, onerror=_raise, followlinks=True):
                if (real := Path(folder).resolve()) in seen:
                    below.clear()
                    continue
                seen.add(real)
                below[:] = sorted(name for name in below if not name.startswith("."))
                for name in sorted(names):
                    path = Path(folder, name)
                    if not name.startswith(".") and path.is_file():
                        self._paths[name.lower()].append(path)

    def names(self) -> list[str]:
        """In lower case."""
        return sorted(self._paths)

    def find(self, name: str) -> Path | None:
        """The file of that name. Copies are fine, but files that differ are an error."""
        paths = self._paths.get(name.lower(), [])
        for other in paths[1:]:
            if not filecmp.cmp(paths[0], other, shallow=False):
                raise InputError(
                    f"Two different files have the same name: {paths[0]} and {other}."
                    " Give --from folders that hold only one of them."
                )
        return paths[0] if paths else None
