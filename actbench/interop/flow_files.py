"""Writes the flow of video files in the formats that other tools read, with no workspace."""

import shutil
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from rich.filesize import decimal

from actbench._utils.arrays import MAX_SIDE_PX, Array, Floats
from actbench._utils.opencv import cv2
from actbench._utils.progress import Advance, Reporter, pluralise
from actbench._utils.records import digest, read_record, write_record
from actbench.cache.pool import Pool
from actbench.cache.video import Video
from actbench.errors import InputError, lookup, option
from actbench.flow.encodings import XY, colour_wheel
from actbench.flow.estimator import FlowChoice, get_estimator
from actbench.flow.solvers import reads_colour, thread_count
from actbench.readers.files import videos_below
from actbench.representations.base import Job
from actbench.representations.flow import Flow
from actbench.video.clip import AS_SHOWN
from actbench.video.frame_folder import hash_video, video_stamp
from actbench.video.writing import DEFAULT_FPS, encode_mp4

FORMAT = 1
MIN_SIZE_PX = 16
DENSEFLOW_BOUND_PX = 20.0

_RECORDS = ".actbench-flow"
_JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 95)
_FLO_TAG = b"PIEH"
_BOUNDS_PER_SIDE = 32  # full colour is then 8 px at a side of 256
_SUFFIXES = {"npy": ".npy", "flo": "", "jpg": "", "video": ".flow.mp4"}  # a folder has none
_FLOAT_FORMATS = ("npy", "flo")
_FLOAT_BYTES_PER_PIXEL = 8


class _Extent(NamedTuple):
    """How much flow a video has."""

    pairs: int
    pixels: int  # in a frame
    fps: float | None


def write_flow_files(
    source: Path,
    out: Path,
    format: str,
    choice: FlowChoice,
    size_px: int | None,
    bound_px: float | None,
    device: str,
    workers: int | None,
    reporter: Reporter,
) -> dict[Path, Path]:
    """Write the flow of each video that lacks it, and return every video's output.

    A bad video stops no other. The error that names all of them comes at the end.
    """
    suffix = lookup(_SUFFIXES, format, "format")
    if bound_px is not None:
        if format in _FLOAT_FORMATS:
            raise InputError(f"{option('bound')} is for jpg and video. {format} holds any value.")
        XY(bound_px)  # which checks it
    side_px = MAX_SIDE_PX if size_px is None else size_px
    if not MIN_SIZE_PX <= side_px <= MAX_SIDE_PX:
        raise InputError(
            f"{option('size')} takes {MIN_SIZE_PX} to {MAX_SIDE_PX} px, not {size_px}."
        )
    _, estimator = get_estimator(choice)
    flow = Flow.of(estimator)
    targets = _targets(source, out, suffix, reporter)
    devices = flow.devices(device, reporter)
    folder = OutputFolder(out, digest([flow.key, format, side_px, bound_px]))
    extents: dict[Path, _Extent] = {}

    def measure(video: Video, job: Job) -> None:
        (first,) = job.decoder.frames(video.path, True, side_px, limit=1)
        metadata = job.decoder.survey(video.path)
        extents[video.path] = _Extent(max(metadata.frames - 1, 0), first.size, metadata.fps)

    def write(video: Video, job: Job) -> None:
        frames = job.decode(grey=not reads_colour(estimator), short_side_px=side_px)
        flows = _with_progress(job.until_stopped(flow.solve(frames, job, np.asarray)), advance)
        with folder.writing(video.path, targets[video.path]) as path:
            _write(path, flows, format, bound_px, extents[video.path].fps)

    scratch = locked_scratch(out / _RECORDS / "lock", folder.unfinished)
    with scratch, Pool(workers or thread_count(devices), devices) as pool:
        lacking = [video for video in targets if not folder.is_finished(video, targets[video])]
        if len(lacking) < len(targets):
            reporter.note(f"Keeping the flow of {pluralise(len(targets) - len(lacking), 'video')}.")
        errors = list(filter(None, pool.each(measure, _as_videos(lacking))))
        if extents:
            _report_size(extents.values(), format, out, ", ".join(devices), reporter)
            with reporter.bar("flow", sum(extent.pairs for extent in extents.values())) as advance:
                errors += filter(None, pool.each(write, _as_videos(sorted(extents))))
    if errors:
        lines = sorted(map(str, errors))
        if len(errors) < len(targets):
            lines.append(f"{len(errors):,} of {len(targets):,} videos failed. {out} has the rest.")
        raise InputError("\n".join(lines))
    return targets


def _targets(source: Path, out: Path, suffix: str, reporter: Reporter) -> dict[Path, Path]:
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


def _report_size(
    extents: Collection[_Extent], format: str, out: Path, where: str, reporter: Reporter
) -> None:
    """Say what is to come, or refuse it if the disk is too small."""
    pairs = pluralise(sum(extent.pairs for extent in extents), "pair")
    text = f"Computing flow for {pluralise(len(extents), 'video')}, {pairs}, on {where}"
    pixels = sum(extent.pairs * extent.pixels for extent in extents)
    size = _FLOAT_BYTES_PER_PIXEL * pixels if format in _FLOAT_FORMATS else 0
    free = shutil.disk_usage(out).free
    if size > free:
        raise InputError(
            f"The flow needs about {decimal(size)}, and {out} has {decimal(free)} free."
            f" {option('size', 256)} and {option('format', 'jpg')} each need far less."
        )
    reporter.note(f"{text}: about {decimal(size)} ({decimal(free)} free)." if size else f"{text}.")


def _with_progress(flows: Iterator[Floats], advance: Advance) -> Iterator[Floats]:
    for flow in flows:
        yield flow
        advance()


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
        """Return whether `target` has this video's flow. Raise if it holds something else."""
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
            raise InputError(f"{target} has the flow of {record.video}, not of {video}. {remedy}")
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
            # In this order, a kill never leaves the old flow beside the new record.
            if target.exists():
                target.rename(scratch / "old")
            (scratch / "record").replace(self._record_path(target))
            target.parent.mkdir(parents=True, exist_ok=True)
            (scratch / "new").rename(target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _write(
    path: Path, flows: Iterator[Floats], format: str, bound_px: float | None, fps: float | None
) -> None:
    """Write one video's flow, as a file or as a folder."""
    first = next(flows)
    flows = chain([first], flows)
    height, width = first.shape[:2]
    if format == "npy":
        _write_npy(path, flows, first.shape)
    elif format == "video":
        bound_px = bound_px or min(height, width) / _BOUNDS_PER_SIDE
        pictures = (colour_wheel(flow, bound_px) for flow in flows)
        rate = Fraction(fps or DEFAULT_FPS).limit_denominator(1001)
        encode_mp4(str(path.absolute()), pictures, fps=rate)
    elif format == "flo":
        path.mkdir()
        header = _FLO_TAG + np.array([width, height], "<i4").tobytes()
        for index, flow in enumerate(flows):
            (path / f"flow_{index:05}.flo").write_bytes(header + flow.astype("<f4").tobytes())
    else:
        path.mkdir()
        encoding = XY(bound_px or DENSEFLOW_BOUND_PX)
        for index, flow in enumerate(flows):
            for name, jpeg in denseflow_jpegs(encoding.encode(flow), index):
                (path / name).write_bytes(jpeg.tobytes())


def _write_npy(path: Path, flows: Iterator[Floats], shape: tuple[int, ...]) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": (0, *shape)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        count = 0
        for flow in flows:
            file.write(flow.astype("<f4").tobytes())
            count += 1
        file.seek(0)  # NumPy pads the header, so its size does not depend on the count
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, *shape)})


def denseflow_jpegs(encoded: Array, index: int) -> Iterator[tuple[str, Array]]:
    """Yield the name and bytes of the two files for one flow in the `xy` encoding."""
    for channel, axis in enumerate("xy"):
        _, jpeg = cv2.imencode(".jpg", encoded[..., channel], _JPEG_OPTIONS)
        yield f"flow_{axis}_{index:05}.jpg", jpeg
