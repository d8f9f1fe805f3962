"""The folder that holds manifests, the cache and runs."""

import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock, Timeout

from actbench._utils.files import atomic_write, long_path
from actbench._utils.progress import Reporter
from actbench._utils.records import is_foreign, write_record
from actbench.errors import InputError

_STAGING = ".actbench-staging"
_CLEANING_LOCK = "cleaning"
_POLL_INTERVAL_S = 0.2


@dataclass(frozen=True)
class Workspace:
    """Names the folders of a workspace, and holds the locks by which commands share it."""

    root: Path

    @classmethod
    def locate(cls, home: str | os.PathLike[str] | None = None) -> "Workspace":
        """Return the workspace at `home`, else ACTBENCH_HOME, else the user's data folder."""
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
        """Return the path relative to `root` if it is inside, so that the workspace can move."""
        # Comparing parts is much quicker than `relative_to`, and this runs for every video.
        depth = len(self.root.parts)
        if path.parts[:depth] == self.root.parts:
            return Path(*path.parts[depth:])
        return path

    def save_record(self, path: Path, record: Any, version: int) -> None:
        """Write or replace a record in one step, but never over another program's file."""
        if is_foreign(path):
            raise InputError(f"{path} is not actbench's file. Move it, or choose another name.")
        with self.writing(path) as unfinished:
            write_record(unfinished, record, version)

    @contextmanager
    def writing(self, target: Path) -> Iterator[Path]:
        """`atomic_write` a file or a folder of the workspace, by way of the staging area."""
        with self.staging() as staging, atomic_write(target, staging / target.name) as unfinished:
            yield unfinished

    @contextmanager
    def using(self, reporter: Reporter) -> Iterator[None]:
        """Keep `clean` waiting until the block ends. Any number of commands may, also nested.

        This does nothing on a workspace that is read-only or does not exist.
        """
        area = self.root / _STAGING
        with ExitStack() as stack:
            with suppress(OSError):
                area.mkdir(exist_ok=True)
                with _locked(area / _CLEANING_LOCK, reporter, "Waiting for `actbench clean`."):
                    stack.enter_context(_reserved_name(area))
            yield

    @contextmanager
    def exclusive_if_idle(self, reporter: Reporter) -> Iterator[bool]:
        """Keep new commands out until the block ends, and yield whether none is running."""
        area = self.root / _STAGING
        area.mkdir(parents=True, exist_ok=True)
        with _locked(area / _CLEANING_LOCK, reporter, "Waiting for `actbench clean`."):
            yield _sweep(area) == 0

    @contextmanager
    def exclusive(self, reporter: Reporter) -> Iterator[None]:
        """Wait until no command is using the workspace, and keep new ones out until the end."""
        announced = False
        while True:
            # The lock is let go between tries, since a running command may need it to go on.
            with self.exclusive_if_idle(reporter) as is_idle:
                if is_idle:
                    yield
                    return
            if not announced:
                reporter.note(f"Waiting for the commands that are using {self.root}.")
                announced = True
            time.sleep(_POLL_INTERVAL_S)

    @contextmanager
    def changing(self, name: str, reporter: Reporter) -> Iterator[None]:
        """Let one command at a time change a dataset or a run. A killed one frees the lock."""
        area = self.root / _STAGING
        area.mkdir(parents=True, exist_ok=True)
        waiting = f"Waiting for another command that is working on {name}."
        with self.using(reporter), _locked(area / f"lock-of-{name}", reporter, waiting):
            _sweep(area)
            yield

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield a private folder for unfinished work, to be renamed into place once it is whole."""
        area = self.root / _STAGING
        area.mkdir(parents=True, exist_ok=True)
        _sweep(area)
        with _reserved_name(area) as folder:
            folder.mkdir()
            try:
                yield folder
            finally:
                shutil.rmtree(long_path(folder), ignore_errors=True)


@contextmanager
def _locked(path: Path, reporter: Reporter, waiting: str) -> Iterator[None]:
    """Hold a lock, and tell the user if that takes more than a moment."""
    lock = FileLock(path)
    try:
        lock.acquire(timeout=_POLL_INTERVAL_S)
    except Timeout:
        reporter.note(waiting)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _reserved_name(area: Path) -> Iterator[Path]:
    """Yield a new path in the staging area, and hold the lock that shows its owner to be alive."""
    path = area / uuid.uuid4().hex
    lock = FileLock(path.with_suffix(".lock"), thread_local=False)
    with FileLock(area / "sweep"):
        lock.acquire()
    try:
        yield path
    finally:
        lock.release()
        with suppress(OSError):
            path.with_suffix(".lock").unlink()


def _sweep(area: Path) -> int:
    """Delete what killed processes left in the staging area, and count the owners that live."""
    alive = 0
    with FileLock(area / "sweep"):
        for name in {path.stem for path in area.glob("[0-9a-f]" * 32 + "*")}:
            try:
                with FileLock(area / f"{name}.lock", timeout=0):
                    shutil.rmtree(long_path(area / name), ignore_errors=True)
                (area / f"{name}.lock").unlink()
            except Timeout:
                alive += 1
            except OSError:
                continue  # another user's leftovers are theirs to sweep
    return alive
