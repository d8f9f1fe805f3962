"""Writes the flow of video files in the formats that other tools read, with no workspace."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.filesize import decimal

from actbench._utils.arrays import MAX_SIDE_PX, Array, Floats
from actbench._utils.opencv import cv2
from actbench._utils.progress import Advance, Reporter, pluralise
from actbench._utils.records import digest
from actbench.cache.video import Video
from actbench.errors import InputError, lookup, option
from actbench.flow.encodings import XY, colour_wheel
from actbench.flow.estimator import FlowChoice, get_estimator
from actbench.flow.solvers import reads_colour
from actbench.interop.output_files import Writer, find_targets, write_npy, write_outputs
from actbench.representations.base import Job
from actbench.representations.flow import Flow
from actbench.video.writing import DEFAULT_FPS, encode_mp4

MIN_SIZE_PX = 16
DENSEFLOW_BOUND_PX = 20.0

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
    """Write the flow of each video that lacks it, and return every video's output."""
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
    writer = _FlowWriter(Flow.of(estimator), format, side_px, bound_px)
    targets = find_targets(source, out, suffix, reporter)
    write_outputs(writer, targets, out, writer.flow.devices(device, reporter), workers, reporter)
    return targets


@dataclass(frozen=True)
class _FlowWriter(Writer[_Extent]):
    flow: Flow
    format: str
    side_px: int
    bound_px: float | None

    noun = "flow"

    @property
    def settings(self) -> str:
        return digest([self.flow.key, self.format, self.side_px, self.bound_px])

    def measure(self, video: Video, job: Job) -> _Extent:
        (first,) = job.decoder.frames(video.path, True, self.side_px, limit=1)
        metadata = job.decoder.survey(video.path)
        return _Extent(max(metadata.frames - 1, 0), first.size, metadata.fps)

    def steps(self, extent: _Extent) -> int:
        return extent.pairs

    def announce(self, extents: list[_Extent], out: Path, where: str) -> str:
        pairs = pluralise(sum(extent.pairs for extent in extents), "pair")
        text = f"Computing flow for {pluralise(len(extents), 'video')}, {pairs}, on {where}"
        pixels = sum(extent.pairs * extent.pixels for extent in extents)
        size = _FLOAT_BYTES_PER_PIXEL * pixels if self.format in _FLOAT_FORMATS else 0
        free = shutil.disk_usage(out).free
        if size > free:
            raise InputError(
                f"The flow needs about {decimal(size)}, and {out} has {decimal(free)} free."
                f" {option('size', 256)} and {option('format', 'jpg')} each need far less."
            )
        return f"{text}: about {decimal(size)} ({decimal(free)} free)." if size else f"{text}."

    def write(self, path: Path, job: Job, extent: _Extent, advance: Advance) -> None:
        frames = job.decode(grey=not reads_colour(self.flow.preset), short_side_px=self.side_px)
        flows = job.until_stopped(self.flow.solve(frames, job, np.asarray))
        _write(path, _with_progress(flows, advance), self.format, self.bound_px, extent.fps)


def _with_progress(flows: Iterator[Floats], advance: Advance) -> Iterator[Floats]:
    for flow in flows:
        yield flow
        advance()


def _write(
    path: Path, flows: Iterator[Floats], format: str, bound_px: float | None, fps: float | None
) -> None:
    """Write one video's flow, as a file or as a folder."""
    first = next(flows)
    flows = chain([first], flows)
    height, width = first.shape[:2]
    if format == "npy":
        write_npy(path, flows)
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


def denseflow_jpegs(encoded: Array, index: int) -> Iterator[tuple[str, Array]]:
    """Yield the name and bytes of the two files for one flow in the `xy` encoding."""
    for channel, axis in enumerate("xy"):
        _, jpeg = cv2.imencode(".jpg", encoded[..., channel], _JPEG_OPTIONS)
        yield f"flow_{axis}_{index:05}.jpg", jpeg
