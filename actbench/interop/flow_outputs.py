"""The folder that `actbench flow` writes to. It remembers what each output was made from."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from actbench._utils.records import digest, read_record, write_record
from actbench.errors import InputError
from actbench.video.frame_folder import hash_video, video_stamp

FORMAT = 1
_RECORDS = ".actbench-flow"


@dataclass(frozen=True)
class Origin:
    """What an output was made from."""

    settings: str  # a digest
    video: Path
    stamp: tuple[int, int]
    sha256: str

    @classmethod
    def of(cls, video: Path, settings: str) -> "Origin":
        return cls(settings, video.resolve(), video_stamp(video), hash_video(video))


class OutputFolder:
    """A folder in which only whole outputs appear, and only actbench's own are replaced."""

    def __init__(self, root: Path, settings: str) -> None:
        self.root = root
        self._settings = settings
        self._unfinished = root / _RECORDS / "unfinished"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other commands waiting, and clear away what a killed one left."""
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"{self.root} is a file. Give a folder with --out.")
        (self.root / _RECORDS).mkdir(parents=True, exist_ok=True)
        with FileLock(self.root / _RECORDS / "lock"):
            shutil.rmtree(self._unfinished, ignore_errors=True)
            self._unfinished.mkdir()
            try:
                yield
            finally:
                shutil.rmtree(self._unfinished, ignore_errors=True)

    def _record(self, target: Path) -> Path:
        name = target.relative_to(self.root).as_posix()
        return self.root / _RECORDS / f"{digest(name)[:32]}.json"

    def is_finished(self, video: Path, target: Path) -> bool:
        """Return whether `target` has this video's flow. Raise if it holds something else."""
        if not target.exists():
            return False
        remedy = "Delete it, or give another folder with --out."
        if not self._record(target).exists():
            raise InputError(f"{target} exists, and `actbench flow` did not write it. {remedy}")
        origin = read_record(self._record(target), Origin, FORMAT, f"Delete {target}.")
        if origin.settings != self._settings:
            raise InputError(f"{target} was made with other settings. {remedy}")
        is_same_path = origin.video == video.resolve()
        if is_same_path and origin.stamp == video_stamp(video):
            return True
        if origin.sha256 == hash_video(video):
            return True
        if not is_same_path:
            raise InputError(f"{target} has the flow of {origin.video}, not of {video}. {remedy}")
        return False

    @contextmanager
    def writing(self, video: Path, target: Path) -> Iterator[Path]:
        """Yield a path to write a file or a folder at, and then move that to `target`."""
        origin = Origin.of(video, self._settings)
        scratch = self._unfinished / uuid.uuid4().hex
        scratch.mkdir()
        try:
            yield scratch / "new"
            write_record(scratch / "record", origin, FORMAT)
            # In this order, a kill never leaves the old flow beside the new record.
            if target.exists():
                target.rename(scratch / "old")
            (scratch / "record").replace(self._record(target))
            target.parent.mkdir(parents=True, exist_ok=True)
            (scratch / "new").rename(target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
