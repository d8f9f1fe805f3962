"""`actbench flow`: from video files to files of flow, with no dataset and no workspace."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.filesize import decimal

from actbench._utils.arrays import MAX_SIDE_PX, Floats
from actbench._utils.progress import Advance, Reporter, pluralise
from actbench._utils.records import digest
from actbench.cache.pool import Pool
from actbench.datasets.manifest import Video
from actbench.errors import InputError, VideoError, lookup
from actbench.flow.encodings import XY
from actbench.flow.registry import FlowChoice, get_estimator
from actbench.flow.solvers import reads_colour, thread_count
from actbench.interop.flow_outputs import OutputFolder
from actbench.interop.flow_writers import FLOW_FORMATS, FlowFormat, Style
from actbench.readers.contents import videos_below
from actbench.representations.base import Job
from actbench.representations.flow import Flow
from actbench.video.clip import AS_SHOWN, VideoMetadata

MIN_SIZE_PX = 16


@dataclass(frozen=True)
class FlowOptions:
    """All that shapes the files."""

    format: str
    flow: FlowChoice
    short_side_px: int | None  # None for each video's own
    bound_px: float | None

    def __post_init__(self) -> None:
        flow_format = lookup(FLOW_FORMATS, self.format, "format")
        if self.bound_px is not None:
            if not flow_format.has_bound:
                raise InputError(f"--bound is for jpg and video. {self.format} holds any value.")
            XY(self.bound_px)  # which checks it
        size = self.short_side_px
        if size is not None and not MIN_SIZE_PX <= size <= MAX_SIDE_PX:
            raise InputError(f"--size takes {MIN_SIZE_PX} to {MAX_SIDE_PX} px, not {size}.")


@dataclass(frozen=True)
class _Todo:
    """A video whose flow is still to be written."""

    survey: VideoMetadata
    pixels: int  # in a frame

    @property
    def pairs(self) -> int:
        return max(self.survey.frames - 1, 0)


def _targets(source: Path, out: Path, suffix: str, reporter: Reporter) -> dict[Path, Path]:
    """Return each video's output, at the place below `out` that the video has below `source`."""
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if source.is_dir() and source.resolve() == out.resolve():
        raise InputError("Give --out another folder than that of the videos. It may be inside it.")
    videos = videos_below(source, reporter, skip=out.resolve())
    top = source.resolve().parent if videos == [source] else source
    names = {
        video: Path(source.resolve().name) if video == source else video.relative_to(top)
        for video in videos
    }
    stems = {v: name if v.is_dir() else name.with_suffix("") for v, name in names.items()}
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
    return [Video(str(p), 0, "", p, str(p), (0, 0), reading=AS_SHOWN) for p in paths]


def _survey(video: Video, job: Job, max_side_px: int) -> tuple[Path, _Todo]:
    (first,) = job.decoder.frames(video.path, True, max_side_px, limit=1)
    return video.path, _Todo(job.decoder.survey(video.path), first.size)


def _announce(
    todo: Mapping[Path, _Todo], flow_format: FlowFormat, out: Path, where: str, reporter: Reporter
) -> None:
    """Say what is to come, or refuse it if the disk is too small."""
    pairs = sum(each.pairs for each in todo.values())
    work = f"{pluralise(len(todo), 'video')}, {pluralise(pairs, 'pair')}"
    text = f"Computing flow for {work}, on {where}"
    size = flow_format.bytes_per_pixel * sum(each.pairs * each.pixels for each in todo.values())
    free = shutil.disk_usage(out).free
    if size > free:
        raise InputError(
            f"The flow needs about {decimal(size)}, and {out} has {decimal(free)} free."
            " --size 256 and --format jpg each need far less."
        )
    reporter.note(f"{text}: about {decimal(size)} ({decimal(free)} free)." if size else f"{text}.")


def _counting(flows: Iterator[Floats], advance: Advance) -> Iterator[Floats]:
    for flow in flows:
        yield flow
        advance()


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
    flow_format = FLOW_FORMATS[options.format]
    _, estimator = get_estimator(options.flow)
    flow = Flow.of(estimator)
    side_px = options.short_side_px or MAX_SIDE_PX
    targets = _targets(source, out, flow_format.suffix, reporter)
    devices = flow.devices(device, reporter)
    folder = OutputFolder(out, digest([flow.key, options.format, side_px, options.bound_px]))
    with folder.held(), Pool(workers or thread_count(devices), devices) as pool:
        lacking = {v: target for v, target in targets.items() if not folder.is_finished(v, target)}
        if len(lacking) < len(targets):
            reporter.note(f"Keeping the flow of {pluralise(len(targets) - len(lacking), 'video')}.")
        surveys = list(pool.each(lambda v, job: _survey(v, job, side_px), _as_videos(lacking)))
        errors = [each for each in surveys if isinstance(each, VideoError)]
        todo = dict(sorted(each for each in surveys if not isinstance(each, VideoError)))
        if todo:
            _announce(todo, flow_format, out, ", ".join(devices), reporter)
            with reporter.bar("flow", sum(each.pairs for each in todo.values())) as advance:

                def write(video: Video, job: Job) -> None:
                    frames = job.decode(grey=not reads_colour(estimator), short_side_px=side_px)
                    flows = flow.solve(frames, job, np.asarray)
                    style = Style(options.bound_px, todo[video.path].survey.fps)
                    with folder.writing(video.path, targets[video.path]) as path:
                        flow_format.write(
                            path, _counting(pool.until_stopped(flows), advance), style
                        )

                errors += filter(None, pool.each(write, _as_videos(todo)))
    if errors:
        lines = sorted(map(str, errors))
        if len(errors) < len(targets):
            lines.append(f"{len(errors):,} of {len(targets):,} videos failed. {out} has the rest.")
        raise InputError("\n".join(lines))
    return targets
