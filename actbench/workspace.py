"""The folder that holds manifests, the cache and runs."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock, Timeout

from actbench._utils.progress import Reporter
from actbench._utils.records import write_record
from actbench.errors import InputError

_STAGING = ".actbench-staging"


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

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"

    @property
    def imports(self) -> Path:
        return self.root / "imports"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def unpacked(self) -> Path:
        return self.root / "unpacked"

    def portable(self, path: Path) -> Path:
        """Relative if it is inside, so that the workspace can move. Join it to `root` to read."""
        inside = path.parts[: len(self.root.parts)] == self.root.parts
        return Path(*path.parts[len(self.root.parts) :]) if inside else path

    def save_record(self, path: Path, record: Any, version: int) -> None:
        """Write or replace it in one step."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with self.staging() as staging:
            write_record(staging / "record.json", record, version)
            (staging / "record.json").replace(path)

    @contextmanager
    def changing(self, name: str, reporter: Reporter) -> Iterator[None]:
        """One command at a time changes a dataset or trains a run. A killed one frees the lock."""
        (area := self.root / _STAGING).mkdir(parents=True, exist_ok=True)
        lock = FileLock(area / f"lock-of-{name}")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            reporter.note(f"Waiting for another command that is working on {name}.")
            lock.acquire()
        try:
            _sweep(area)
            yield
        finally:
            lock.release()

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A private folder for unfinished work, which is renamed into place once it is whole."""
        area = self.root / _STAGING
        area.mkdir(parents=True, exist_ok=True)
        folder = area / uuid.uuid4().hex
        lock = FileLock(folder.with_suffix(".lock"))
        _sweep(area)
        with FileLock(area / "sweep"):
            lock.acquire()
            folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            lock.release()
            with suppress(OSError):
                folder.with_suffix(".lock").unlink()


def _sweep(area: Path) -> None:
    """An owner holds a lock, so a folder whose lock is free was left by a killed process."""
    with FileLock(area / "sweep"):
        for name in {path.stem for path in area.glob("[0-9a-f]" * 32 + "*")}:
            with suppress(OSError):  # such as the timeout on a living owner's lock
                with FileLock(area / f"{name}.lock", timeout=0):
                    shutil.rmtree(area / name, ignore_errors=True)
                (area / f"{name}.lock").unlink()


def publish(finished: Path, target: Path) -> None:
    """Move a finished folder into place in one step. If another writer was first, theirs stays."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        finished.rename(target)
    except OSError:
        if not target.is_dir():
            raise
        shutil.rmtree(finished)
