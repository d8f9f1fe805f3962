"""Writes something for each video into a folder, and resumes: what `flow` and `embed` share."""

import shutil
import uuid
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

import numpy as np
from filelock import FileLock

from actbench._utils.arrays import Array
from actbench._utils.progress import Advance, Reporter, pluralise
from actbench._utils.records import digest, read_record, write_record
from actbench.cache.pool import Pool
from actbench.cache.video import Video
from actbench.errors import InputError, option
from actbench.flow.solvers import thread_count
from actbench.readers.files import videos_below
from actbench.representations.base import Job
from actbench.video.clip import AS_SHOWN
from actbench.video.frame_folder import hash_video, video_stamp

FORMAT = 1
_RECORDS = ".actbench-flow"

E = TypeVar("E")


class Writer(ABC, Generic[E]):
    """One kind of output. `E` is what it learns of a video before any work."""

    noun: ClassVar[str]

    @property
    @abstractmethod
    def settings(self) -> str:
        """A digest of all that shapes an output."""

    @abstractmethod
    def measure(self, video: Video, job: Job) -> E:
        """Return how much work a video is."""

    @abstractmethod
    def steps(self, extent: E) -> int:
        """Return how often `write` will advance for it."""

    @abstractmethod
    def announce(self, extents: list[E], out: Path, where: str) -> str:
        """Return what is to come, or raise if the disk is too small."""

    @abstractmethod
    def write(self, path: Path, job: Job, extent: E, advance: Advance) -> None:
        """Write one video's output, as a file or as a folder."""


def write_outputs(
    writer: Writer[E],
    targets: Mapping[Path, Path],
    out: Path,
    devices: Sequence[str],
    workers: int | None,
    reporter: Reporter,
) -> None:
    """Write each video's output that is not there yet.

    A bad video stops no other. The error that names all of them comes at the end.
    """
    folder = OutputFolder(out, writer.settings)
    extents: dict[Path, E] = {}

    def measure(video: Video, job: Job) -> None:
        extents[video.path] = writer.measure(video, job)

    def write(video: Video, job: Job) -> None:
        with folder.writing(video.path, targets[video.path]) as path:
            writer.write(path, job, extents[video.path], advance)

    scratch = locked_scratch(out / _RECORDS / "lock", folder.unfinished)
    with scratch, Pool(workers or thread_count(devices), devices) as pool:
        lacking = [video for video in targets if not folder.is_finished(video, targets[video])]
        if kept := len(targets) - len(lacking):
            reporter.note(f"Keeping the {writer.noun} of {pluralise(kept, 'video')}.")
        errors = list(filter(None, pool.each(measure, _as_videos(lacking))))
        if extents:
            reporter.note(writer.announce(list(extents.values()), out, ", ".join(devices)))
            with reporter.bar(writer.noun, sum(map(writer.steps, extents.values()))) as advance:
                errors += filter(None, pool.each(write, _as_videos(sorted(extents))))
    if errors:
        lines = sorted(map(str, errors))
        if len(errors) < len(targets):
            lines.append(f"{len(errors):,} of {len(targets):,} videos failed. {out} has the rest.")
        raise InputError("\n".join(lines))


def find_targets(source: Path, out: Path, suffix: str, reporter: Reporter) -> dict[Path, Path]:
    """Return each video's output, at the place below `out` that the video has below `source`."""
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder with {option('out')}.")
    if source.is_dir() and source.resolve() == out.resolve():
        raise InputError(
            f"Give {option('out')} another folder than that of the videos. It may be inside it."
        )
    videos = videos_below(source, reporter, skip=out.resolve())
    names = {video: video.relative_to(source) for video in videos}
    if videos == [source]:
        names[source] = Path(source.resolve().name)
    stems = {
        video: name if video.is_dir() else name.with_suffix("") for video, name in names.items()
    }
    # a.avi and a.mp4, or a.avi and a folder a, are told apart by the whole name.
    uses = Counter(str(stem).casefold() for stem in stems.values())
    uses.update({str(folder).casefold() for name in names.values() for folder in name.parents})
    targets = {}
    for video, stem in stems.items():
        name = stem if uses[str(stem).casefold()] == 1 else names[video]
        targets[video] = out / f"{name}{suffix}"
    return targets


def _as_videos(paths: Iterable[Path]) -> list[Video]:
    """Return the files in the form that a pool takes. Nothing is cached under these ids."""
    return [Video(str(path), 0, "", path, str(path), (0, 0), reading=AS_SHOWN) for path in paths]


@dataclass(frozen=True)
class OutputRecord:
    """What an output was made from."""

    settings: str  # a digest
    video: Path
    stamp: tuple[int, int]
    sha256: str


@contextmanager
def locked_scratch(lock: Path, scratch: Path) -> Iterator[None]:
    """Keep other commands waiting, and clear a folder of unfinished files before and after."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):
        shutil.rmtree(scratch, ignore_errors=True)  # what a killed one left may fill the disk
        try:
            yield
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


class OutputFolder:
    """A folder in which only whole outputs appear, and only actbench's own are replaced."""

    def __init__(self, root: Path, settings: str) -> None:
        self.root = root
        self.unfinished = root / _RECORDS / "unfinished"
        self._settings = settings

    def _record_path(self, target: Path) -> Path:
        name = target.relative_to(self.root).as_posix()
        return self.root / _RECORDS / f"{digest(name)[:32]}.json"

    def is_finished(self, video: Path, target: Path) -> bool:
        """Return whether `target` has this video's output. Raise if it holds something else."""
        if not target.exists():
            return False
        remedy = f"Delete it, or give another folder with {option('out')}."
        if not self._record_path(target).exists():
            raise InputError(f"{target} exists, and actbench did not write it. {remedy}")
        record = read_record(self._record_path(target), OutputRecord, FORMAT, f"Delete {target}.")
        if record.settings != self._settings:
            raise InputError(f"{target} was made with other settings. {remedy}")
        is_same_path = record.video == video.resolve()
        if is_same_path and record.stamp == video_stamp(video):
            return True
        if record.sha256 == hash_video(video):
            return True
        if not is_same_path:
            raise InputError(f"{target} was made from {record.video}, not from {video}. {remedy}")
        return False

    @contextmanager
    def writing(self, video: Path, target: Path) -> Iterator[Path]:
        """Yield a path to write a file or a folder at, and then move that to `target`."""
        record = OutputRecord(
            self._settings, video.resolve(), video_stamp(video), hash_video(video)
        )
        scratch = self.unfinished / uuid.uuid4().hex
        scratch.mkdir(parents=True)
        try:
            yield scratch / "new"
            write_record(scratch / "record", record, FORMAT)
            # In this order, a kill never leaves the old output beside the new record.
            if target.exists():
                target.rename(scratch / "old")
            (scratch / "record").replace(self._record_path(target))
            target.parent.mkdir(parents=True, exist_ok=True)
            (scratch / "new").rename(target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def write_npy(path: Path, items: Iterator[Array]) -> None:
    """Write items as one array of float32, without holding them."""
    first = next(items)
    header = {"descr": "<f4", "fortran_order": False, "shape": (0, *first.shape)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        count = 0
        for item in chain([first], items):
            file.write(item.astype("<f4").tobytes())
            count += 1
        file.seek(0)  # NumPy pads the header, so its size does not depend on the count
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, *first.shape)})
