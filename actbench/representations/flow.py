"""Grey frames, the flow between them, and what is derived from that."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from actbench.arrays import Array, Floats, nearest_indices
from actbench.errors import VideoError
from actbench.flow.encodings import Encoding
from actbench.flow.presets import Preset
from actbench.flow.solvers import make_solver, solver_devices
from actbench.progress import Reporter
from actbench.representations.base import ItemWise, Job, Representation

STEPS_A_PX = 32


def to_pixels(stored: Array) -> Floats:
    return np.multiply(stored, 1 / STEPS_A_PX, dtype=np.float32)


def to_steps(flow: Floats) -> Array:
    steps = np.rint(flow * STEPS_A_PX)
    return np.clip(steps, -32767, 32767, out=steps).astype(np.int16)


def check_frame_count(path: Path, count: int) -> None:
    if count < 2:
        raise VideoError(path, "it has under 2 frames, so it has no flow")


@dataclass(frozen=True)
class GreyFrames(Representation):
    """uint8 (h, w)."""

    version = 1
    short_side_px: int = 256

    @property
    def name(self) -> str:
        return "grey"

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        return job.decoder.frames(job.path, True, self.short_side_px, job.frame_limit)


@dataclass(frozen=True)
class Flow(Representation):
    """int16 (h, w, 2): x then y, in steps of 1/32 px."""

    version = 1
    costly = True
    preset: Preset
    frames: GreyFrames = field(default_factory=GreyFrames)

    @property
    def name(self) -> str:
        return "flow"

    @property
    def source(self) -> Representation:
        return self.frames

    def devices(self, choice: str, reporter: Reporter) -> list[str]:
        return solver_devices(self.preset, choice, reporter)

    def made_by(self, job: Job) -> dict[str, str]:
        return {"device": job.device.partition(":")[0]}

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        frames = list(islice(items, 2))
        check_frame_count(job.path, len(frames))
        height, width = frames[0].shape
        solver = make_solver(self.preset, height, width, job.device)
        while len(frames := frames + list(islice(items, solver.batch_pairs + 1 - len(frames)))) > 1:
            flow = np.empty((len(frames) - 1, height, width, 2), np.float32)
            solver.solve(np.stack(frames), flow)
            yield from map(to_steps, flow)
            frames = frames[-1:]


@dataclass(frozen=True)
class Encoded(ItemWise):
    """uint8 (h, w, 2), from stored flow."""

    version = 1
    encoding: Encoding

    @property
    def name(self) -> str:
        return self.encoding.name

    def convert(self, item: Array) -> Array:
        return self.encoding.encode(to_pixels(item))


@dataclass(frozen=True)
class Resampled(ItemWise):
    """The nearest pixels on another grid. No values mix, so it commutes with every encoding."""

    version = 1
    height: int
    width: int

    @property
    def name(self) -> str:
        return "resampled"

    def convert(self, item: Array) -> Array:
        rows = nearest_indices(item.shape[0], self.height)
        return item.take(rows, axis=0).take(nearest_indices(item.shape[1], self.width), axis=1)
