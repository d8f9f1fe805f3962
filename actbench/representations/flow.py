"""The flow between frames, and what is derived from that."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array, Floats
from actbench._utils.opencv import cv2
from actbench._utils.progress import Reporter
from actbench.errors import VideoError
from actbench.flow.encodings import Encoding
from actbench.flow.presets import Preset
from actbench.flow.solvers import Solver, make_solver, solver_devices
from actbench.representations.base import ItemWise, Job, Representation, Summary
from actbench.representations.frames import GreyFrames

STEPS_PER_PX = 32
_BLUR_PX = 0.8  # in pixels of the coarser grid


def to_pixels(stored: Array) -> Floats:
    pixels = stored.astype(np.float32)
    pixels *= 1 / STEPS_PER_PX
    return pixels


def to_steps(flow: Floats) -> Array:
    steps = np.rint(flow * STEPS_PER_PX)
    return np.clip(steps, -32767, 32767, out=steps).astype(np.int16)


def check_frame_count(path: Path, count: int) -> None:
    if count < 2:
        raise VideoError(path, "it has under 2 frames, so it has no flow")


@dataclass(frozen=True)
class StoredFlow(Representation):
    """int16 (h, w, 2): x then y, in steps of 1/32 px."""

    always_cache = True

    def length(self, frames: int) -> int:
        return frames - 1


@dataclass(frozen=True)
class Flow(StoredFlow):
    version = 1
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
        solvers = [make_solver(self.preset, height, width, job.device)]
        batch = solvers[0].batch_pairs

        def solve(solver: Solver, start: int) -> list[Array]:
            grey = np.stack(frames[start : start + batch + 1])
            solver.solve(grey, flow := np.empty((len(grey) - 1, height, width, 2), np.float32))
            return list(map(to_steps, flow))

        while (
            len(frames := frames + list(islice(items, job.threads() * batch + 1 - len(frames)))) > 1
        ):
            starts = range(0, len(frames) - 1, batch)
            solvers += [
                make_solver(self.preset, height, width, job.device) for _ in starts[len(solvers) :]
            ]
            with ThreadPoolExecutor(len(starts)) as pool:
                solved = list((pool.map if len(starts) > 1 else map)(solve, solvers, starts))
            yield from chain.from_iterable(solved)
            frames = frames[-1:]


@dataclass(frozen=True)
class FrameCount(Summary):
    """One int32 (1,): all that is kept of a video that is prepared without flow."""

    version = 1
    frames: GreyFrames = field(default_factory=GreyFrames)

    @property
    def name(self) -> str:
        return "count"

    @property
    def source(self) -> Representation:
        return self.frames

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        check_frame_count(job.path, count := sum(1 for _ in items))
        yield np.array([count], np.int32)


@dataclass(frozen=True)
class Encoded(ItemWise):
    """uint8 (h, w, 2), from stored flow."""

    version = 1
    pointwise = True
    encoding: Encoding

    @property
    def name(self) -> str:
        return self.encoding.name

    @property
    def stored_form(self) -> Representation:
        """At full size it is stored only when the user asks."""
        return self.of if isinstance(self.of, StoredFlow) else self

    def convert(self, item: Array) -> Array:
        return self.encoding.encode(to_pixels(item))

    def motionless(self, like: Array) -> Array:
        return self.convert(np.zeros_like(like))


@dataclass(frozen=True)
class Shrunk(ItemWise):
    """Flow on a coarser grid, in the same units. Vectors are averaged, which also calms angles."""

    version = 1
    height: int
    width: int

    @property
    def name(self) -> str:
        return "shrunk"

    def convert(self, item: Array) -> Array:
        flow = np.ascontiguousarray(item, np.float32)
        smooth = cv2.GaussianBlur(flow, (0, 0), _BLUR_PX * len(flow) / self.height)
        return cv2.resize(smooth, (self.width, self.height), interpolation=cv2.INTER_AREA)
