"""The flow between frames, and what is derived from that."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array, Floats, Transform
from actbench._utils.opencv import cv2
from actbench._utils.progress import Reporter
from actbench.errors import VideoError
from actbench.flow.encodings import Encoding
from actbench.flow.estimator import FlowEstimator
from actbench.flow.presets import TVL1, Preset
from actbench.flow.solvers import Solver, make_solver, reads_colour, solver_devices
from actbench.representations.base import ItemWise, Job, Representation, Summary
from actbench.representations.frames import SHORT_SIDE_PX, ColourFrames, GreyFrames
from actbench.video.clip import FrameRequest

STEPS_PER_PX = 32
_BLUR_PX = 0.8  # in pixels of the coarser grid
_EDGE_GRID = (20, 16)  # across and down

Finish = Callable[[Floats], Array]


def to_pixels(stored: Array) -> Floats:
    """Convert flow from the form in which a clip reads it.

    Args:
        stored: int16 (..., h, w, 2): x then y, in steps of 1/32 px.

    Returns:
        float32 of the same shape, in pixels.
    """
    pixels = stored.astype(np.float32)
    pixels *= 1 / STEPS_PER_PX
    return pixels


def to_steps(flow: Floats) -> Array:
    """Return flow in pixels as it is stored: int16, in steps of 1/32 px."""
    steps = np.rint(flow * STEPS_PER_PX)
    return np.clip(steps, -32767, 32767, out=steps).astype(np.int16)


def to_even_steps(flow: Floats) -> Array:
    """Return the same, rounded to 1/16 px, which halves the disk that a solver's flow takes."""
    halves = np.rint(flow * (STEPS_PER_PX / 2))
    return np.asarray(2 * np.clip(halves, -16383, 16383, out=halves).astype(np.int16))


def check_frame_count(path: Path, count: int) -> None:
    """Raise `VideoError` if a video is too short to have any flow."""
    if count < 2:
        raise VideoError(path, "it has under 2 frames, so it has no flow")


@dataclass(frozen=True)
class StoredFlow(Representation):
    """Flow between each pair of frames, as int16 (h, w, 2): x then y, in steps of 1/32 px."""

    always_cache = True
    is_frame_wise = True

    def length(self, frames: int) -> int:
        return frames - 1


@dataclass(frozen=True)
class Flow(StoredFlow):
    """The flow that a preset or another estimator finds in the frames."""

    name = "flow"
    preset: Preset | FlowEstimator
    frames: GreyFrames | ColourFrames = field(default_factory=GreyFrames)

    @classmethod
    def of(cls, preset: Preset | FlowEstimator, short_side_px: int = SHORT_SIDE_PX) -> "Flow":
        """Return its flow on the kind of frames that it reads."""
        frames = ColourFrames if reads_colour(preset) else GreyFrames
        return cls(preset, frames(short_side_px))

    @property
    def source(self) -> Representation:
        return self.frames

    def devices(self, choice: str, reporter: Reporter) -> list[str]:
        chosen = solver_devices(self.preset, choice, reporter)
        if choice == "auto" and isinstance(self.preset, TVL1) and chosen != ["cpu"]:
            return [*chosen, "cpu"]  # ten cores match a small GPU
        return chosen

    def made_by(self, job: Job) -> dict[str, str]:
        return {"device": job.device.partition(":")[0]}

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        return self.solve(items, job, to_even_steps)

    def solve(self, items: Iterator[Array], job: Job, finish: Finish) -> Iterator[Array]:
        """Yield what `finish` makes of each flow in pixels. It runs in the solvers' threads."""
        frames = list(islice(items, 2))
        check_frame_count(job.path, len(frames))
        height, width = frames[0].shape[:2]
        solvers = [make_solver(self.preset, height, width, job.device)]
        batch_pairs = solvers[0].batch_pairs
        while True:
            # Each thread that the job may use now gets a solver and one batch.
            wanted = job.threads() * batch_pairs + 1
            frames += islice(items, wanted - len(frames))
            if len(frames) < 2:
                return
            starts = range(0, len(frames) - 1, batch_pairs)
            batches = [frames[start : start + batch_pairs + 1] for start in starts]
            while len(solvers) < len(batches):
                solvers.append(make_solver(self.preset, height, width, job.device))
            yield from _solve_batches(solvers, batches, finish)
            frames = frames[-1:]


def _solve(solver: Solver, frames: Sequence[Array], finish: Finish) -> list[Array]:
    """Return the flow between each pair of frames."""
    flow = np.empty((len(frames) - 1, *frames[0].shape[:2], 2), np.float32)
    solver.solve(np.stack(frames), flow)
    return list(map(finish, flow))


def _solve_batches(
    solvers: Sequence[Solver], batches: Sequence[Sequence[Array]], finish: Finish
) -> list[Array]:
    """Return the flows of all batches in order, with a thread for each if there are several."""
    if len(batches) == 1:
        return _solve(solvers[0], batches[0], finish)
    with ThreadPoolExecutor(len(batches)) as pool:
        return list(chain.from_iterable(pool.map(_solve, solvers, batches, repeat(finish))))


@dataclass(frozen=True)
class FrameCount(Summary):
    """The number of frames, as one int32 (1,). It stands in for the flow `"none"`."""

    name = "count"
    trial_frames = 0
    frames: GreyFrames = field(default_factory=GreyFrames)

    @property
    def source(self) -> Representation:
        return self.frames

    def frame_request(self, job: Job) -> FrameRequest:
        return job.request(only=())

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        _, count = job.read_all(self.frame_request(job))
        check_frame_count(job.path, count)
        yield np.array([count], np.int32)


@dataclass(frozen=True)
class Encoded(ItemWise):
    """Each flow as the bytes that a network reads: uint8 (h, w, channels).

    Args:
        of: The flow, as a method's `inputs` is given it.
        encoding: Such as `get_encoding("mos")` or `get_encoding("xy")`, which have 2 channels.
    """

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
        if item.dtype == np.int16 and isinstance(self.encoding, Encoding):
            return _tabulated(self.encoding)(item)
        return self.encoding.encode(to_pixels(item))


@lru_cache(maxsize=8)
def _tabulated(encoding: Encoding) -> Transform:
    from actbench.flow.lookup import LookupTable  # it imports numba

    return LookupTable(lambda steps: encoding.encode(to_pixels(steps)))


@dataclass(frozen=True)
class Shrunk(ItemWise):
    """Flow on a coarser grid, in the same units. Vectors are averaged, which also calms angles."""

    name = "shrunk"
    height: int
    width: int

    def convert(self, item: Array) -> Array:
        flow = np.ascontiguousarray(item, np.float32)
        smooth = cv2.GaussianBlur(flow, (0, 0), _BLUR_PX * len(flow) / self.height)
        return cv2.resize(smooth, (self.width, self.height), interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class MotionEdges(ItemWise):
    """How sharply the flow changes from pixel to pixel, as float32 on a coarse grid."""

    name = "edges"

    def convert(self, item: Array) -> Array:
        flow = np.ascontiguousarray(to_pixels(item))
        gradients = np.dstack([cv2.Sobel(flow, -1, 1, 0), cv2.Sobel(flow, -1, 0, 1)])
        coarse = cv2.resize(np.abs(gradients), _EDGE_GRID, interpolation=cv2.INTER_AREA)
        return np.asarray(coarse.sum(axis=2))
