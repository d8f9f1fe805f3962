"""The folder that holds manifests, the cache and runs."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from actbench.errors import InputError


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def locate(cls, home: str | os.PathLike[str] | None = None) -> "Workspace":
        """`home`, else ACTBENCH_HOME, else the platform's user data folder."""
        chosen = home or os.environ.get("ACTBENCH_HOME") or platformdirs.user_data_dir("actbench")
        root = Path(chosen).expanduser().resolve()
        if root.exists() and not root.is_dir():
            raise InputError(f"The workspace {root} is a file. Give a folder.")
        return cls(root)

    @property
    def datasets(self) -> Path:
        return self.root / "datasets"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A private folder for unfinished work, which is renamed into place once it is whole.

        Its owner holds a lock, so a folder whose lock is free was left by a killed process.
        """
        area = self.root / ".actbench-staging"
        area.mkdir(parents=True, exist_ok=True)
        folder = area / uuid.uuid4().hex
        lock = FileLock(folder.with_suffix(".lock"))
        with FileLock(area / "sweep"):
            for other in area.glob("*.lock"):
                with suppress(OSError):  # such as the timeout on a living owner's lock
                    with FileLock(other, timeout=0):
                        shutil.rmtree(other.with_suffix(""), ignore_errors=True)
                    other.unlink()
            lock.acquire()
            folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            lock.release()


def publish(finished: Path, target: Path) -> None:
    """Move a finished folder into place in one step. If another writer was first, theirs stays."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        finished.rename(target)
    except OSError:
        if not target.is_dir():
            raise
        shutil.rmtree(finished)
