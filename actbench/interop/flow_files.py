"""Writes the flow of video files in the formats that other tools read, with no workspace."""

import shutil
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from filelock import FileLock
from rich.filesize import decimal

from actbench._utils.arrays import MAX_SIDE_PX, Array, Floats
from actbench._utils.opencv import cv2
from actbench._utils.progress import Advance, Reporter, pluralise
from actbench._utils.records import digest, read_record, write_record
from actbench.cache.pool import Pool
from actbench.cache.video import Video
from actbench.errors import InputError, VideoError, lookup, option
from actbench.flow.encodings import XY, colour_wheel
from actbench.flow.estimator import FlowChoice, get_estimator
from actbench.flow.solvers import reads_colour, thread_count
from actbench.readers.files import videos_below
from actbench.representations.base import Job
from actbench.representations.flow import Flow
from actbench.video.clip import AS_SHOWN, VideoMetadata
from actbench.video.frame_folder import hash_video, video_stamp
from actbench.video.writing import DEFAULT_FPS, encode_mp4

FORMAT = 1
MIN_SIZE_PX = 16
DENSEFLOW_BOUND_PX = 20.0

_RECORDS = ".actbench-flow"
_JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 95)
_FLO_TAG = b"PIEH"
_BOUNDS_PER_SIDE = 32  # full colour is then 8 px at a side of 256


@dataclass(frozen=True)
class FlowOptions:
    """All that shapes the files."""

    format: str
    flow: FlowChoice
    short_side_px: int | None  # None for each video's own
    bound_px: float | None

    def __post_init__(self) -> None:
        writer = lookup(FLOW_WRITERS, self.format, "format")
        if self.bound_px is not None:
            if not writer.has_bound:
                raise InputError(
                    f"{option('bound')} is for jpg and video. {self.format} holds any value."
                )
            XY(self.bound_px)  # which checks it
        size = self.short_side_px
        if size is not None and not MIN_SIZE_PX <= size <= MAX_SIDE_PX:
            raise InputError(
                f"{option('size')} takes {MIN_SIZE_PX} to {MAX_SIDE_PX} px, not {size}."
            )


@dataclass(frozen=True)
class _PendingVideo:
    """A video whose flow is still to be written."""

    survey: VideoMetadata
    pixels: int  # in a frame

    @property
    def pairs(self) -> int:
        return max(self.survey.frames - 1, 0)


def write_flow_files(
    source: Path,
    out: Path,
    options: FlowOptions,
    device: str,
    workers: int | None,
    reporter: Reporter,
) -> dict[Path, Path]:
    """Write the flow of each video that lacks it, and return every video's output.

    A bad video stops no other. The error that names all of them comes at the end.
    """
    writer = FLOW_WRITERS[options.format]
    _, estimator = get_estimator(options.flow)
    flow = Flow.of(estimator)
    side_px = options.short_side_px or MAX_SIDE_PX
    targets = _targets(source, out, writer.suffix, reporter)
    devices = flow.devices(device, reporter)
    folder = OutputFolder(out, digest([flow.key, options.format, side_px, options.bound_px]))
    with folder.locked(), Pool(workers or thread_count(devices), devices) as pool:
        lacking = {
            video: target
            for video, target in targets.items()
            if not folder.is_finished(video, target)
        }
        if len(lacking) < len(targets):
            reporter.note(f"Keeping the flow of {pluralise(len(targets) - len(lacking), 'video')}.")
        results = list(pool.each(partial(_inspect, max_side_px=side_px), _as_videos(lacking)))
        errors = [result for result in results if isinstance(result, VideoError)]
        pending = dict(sorted(result for result in results if not isinstance(result, VideoError)))
        if pending:
            _report_size(pending, writer, out, ", ".join(devices), reporter)
            with reporter.bar("flow", sum(video.pairs for video in pending.values())) as advance:

                def write(video: Video, job: Job) -> None:
                    frames = job.decode(grey=not reads_colour(estimator), short_side_px=side_px)
                    flows = flow.solve(frames, job, np.asarray)
                    settings = WriteSettings(options.bound_px, pending[video.path].survey.fps)
                    with folder.writing(video.path, targets[video.path]) as path:
                        writer.write(
                            path, _with_progress(pool.until_stopped(flows), advance), settings
                        )

                errors += filter(None, pool.each(write, _as_videos(pending)))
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
    if source.is_dir() and source.resolve() == out.resolve():
        raise InputError(
            f"Give {option('out')} another folder than that of the videos. It may be inside it."
        )
    videos = videos_below(source, reporter, skip=out.resolve())
    top = source.resolve().parent if videos == [source] else source
    names = {
        video: Path(source.resolve().name) if video == source else video.relative_to(top)
        for video in videos
    }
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


def _as_videos(paths: Mapping[Path, object]) -> list[Video]:
    """Return the files in the form that a pool takes. Nothing is cached under these ids."""
    return [Video(str(path), 0, "", path, str(path), (0, 0), reading=AS_SHOWN) for path in paths]


def _inspect(video: Video, job: Job, max_side_px: int) -> tuple[Path, _PendingVideo]:
    (first,) = job.decoder.frames(video.path, True, max_side_px, limit=1)
    return video.path, _PendingVideo(job.decoder.survey(video.path), first.size)


def _report_size(
    pending: Mapping[Path, _PendingVideo],
    writer: "FlowWriter",
    out: Path,
    where: str,
    reporter: Reporter,
) -> None:
    """Say what is to come, or refuse it if the disk is too small."""
    pairs = sum(video.pairs for video in pending.values())
    work = f"{pluralise(len(pending), 'video')}, {pluralise(pairs, 'pair')}"
    text = f"Computing flow for {work}, on {where}"
    size = writer.bytes_per_pixel * sum(video.pairs * video.pixels for video in pending.values())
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

    @classmethod
    def of(cls, video: Path, settings: str) -> "OutputRecord":
        return cls(settings, video.resolve(), video_stamp(video), hash_video(video))


class OutputFolder:
    """A folder in which only whole outputs appear, and only actbench's own are replaced."""

    def __init__(self, root: Path, settings: str) -> None:
        self.root = root
        self._settings = settings
        self._unfinished = root / _RECORDS / "unfinished"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other commands waiting, and clear away what a killed one left."""
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"{self.root} is a file. Give a folder with {option('out')}.")
        (self.root / _RECORDS).mkdir(parents=True, exist_ok=True)
        with FileLock(self.root / _RECORDS / "lock"):
            shutil.rmtree(self._unfinished, ignore_errors=True)
            self._unfinished.mkdir()
            try:
                yield
            finally:
                shutil.rmtree(self._unfinished, ignore_errors=True)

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
        record = OutputRecord.of(video, self._settings)
        scratch = self._unfinished / uuid.uuid4().hex
        scratch.mkdir()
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


@dataclass(frozen=True)
class WriteSettings:
    """What a format may need besides the flow."""

    bound_px: float | None = None  # None for the format's own
    fps: float | None = None


@dataclass(frozen=True)
class FlowWriter:
    """A way to write flow: as one file, or as a folder if it has no suffix."""

    write: Callable[[Path, Iterator[Floats], WriteSettings], None]
    suffix: str = ""
    has_bound: bool = False
    bytes_per_pixel: int = 0  # where that is fixed


def _write_npy(path: Path, flows: Iterator[Floats], settings: WriteSettings) -> None:
    shape: tuple[int, ...] = ()
    with path.open("wb") as file:

        def write_header(count: int) -> None:
            """NumPy pads it, so that its size does not depend on the count."""
            header = {"descr": "<f4", "fortran_order": False, "shape": (count, *shape)}
            np.lib.format.write_array_header_1_0(file, header)

        count = 0
        for flow in flows:
            if not count:
                shape = flow.shape
                write_header(0)
            file.write(flow.astype("<f4").tobytes())
            count += 1
        file.seek(0)
        write_header(count)


def _write_flo(folder: Path, flows: Iterator[Floats], settings: WriteSettings) -> None:
    folder.mkdir()
    for index, flow in enumerate(flows):
        height, width = flow.shape[:2]
        header = _FLO_TAG + np.array([width, height], "<i4").tobytes()
        (folder / f"flow_{index:05}.flo").write_bytes(header + flow.astype("<f4").tobytes())


def _write_jpegs(folder: Path, flows: Iterator[Floats], settings: WriteSettings) -> None:
    folder.mkdir()
    encoding = XY(settings.bound_px or DENSEFLOW_BOUND_PX)
    for index, flow in enumerate(flows):
        for name, jpeg in denseflow_jpegs(encoding.encode(flow), index):
            (folder / name).write_bytes(jpeg.tobytes())


def denseflow_jpegs(encoded: Array, index: int) -> Iterator[tuple[str, Array]]:
    """Yield the name and bytes of the two files for one flow in the `xy` encoding."""
    for channel, axis in enumerate("xy"):
        _, jpeg = cv2.imencode(".jpg", encoded[..., channel], _JPEG_OPTIONS)
        yield f"flow_{axis}_{index:05}.jpg", jpeg


def _write_video(path: Path, flows: Iterator[Floats], settings: WriteSettings) -> None:
    first = next(flows)
    bound_px = settings.bound_px or min(first.shape[:2]) / _BOUNDS_PER_SIDE
    pictures = (colour_wheel(flow, bound_px) for flow in chain([first], flows))
    fps = Fraction(settings.fps or DEFAULT_FPS).limit_denominator(1001)
    encode_mp4(str(path.absolute()), pictures, fps=fps)


FLOW_WRITERS = {
    "npy": FlowWriter(_write_npy, ".npy", bytes_per_pixel=8),
    "flo": FlowWriter(_write_flo, bytes_per_pixel=8),
    "jpg": FlowWriter(_write_jpegs, has_bound=True),
    "video": FlowWriter(_write_video, ".flow.mp4", has_bound=True),
}
