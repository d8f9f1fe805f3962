"""Flow's speed, quality and size. docs/measurements.md explains each figure."""

import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import cv2
import numpy as np

from actbench import open_dataset, optical_flow, read_frames
from actbench._utils.arrays import nearest_indices
from actbench._utils.opencv import dual_tvl1
from actbench.cache import zarr_array
from actbench.cache.zarr_array import StoredArray, write_array
from actbench.parallel.devices import core_count, devices
from actbench.representations.flow import to_even_steps, to_steps
from tests.benchmarks.measuring import show, timed
from tests.benchmarks.solver import PAIRS_PER_CLIP, benchmark_pairs
from tests.helpers import (
    MIDDLEBURY,
    at_340x256,
    benchmark_clips,
    contents,
    distance,
    middlebury_error,
)

FRAMES_SIDE_BY_SIDE = 17
READ_FLOWS = 10
DATASETS = ("hmdb51", "ucf101")
OUR_PRESETS = ("opencv", "tvl1", "fast", "realtime")


def one_thread_solvers():
    reference, dis = dual_tvl1(), cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return {
        "DualTVL1": lambda pair: reference.calc(*pair, None),
        "DIS": lambda pair: dis.calc(*pair, None),
        **{name: partial(optical_flow, preset=name, threads=1) for name in OUR_PRESETS},
    }


def speed(data):
    """The solvers take turns on each pair, so that a noisy moment hits all of them."""
    solvers, seconds, distances = one_thread_solvers(), defaultdict(list), []
    pairs = benchmark_pairs(data)
    for solve in solvers.values():
        solve(pairs[0])
    for pair in pairs:
        flows = {}
        for name, solve in solvers.items():
            took, flows[name] = timed(solve, pair)
            seconds[name].append(took)
        distances.append(distance(flows["opencv"], flows["DualTVL1"]))
    mean = {name: np.mean(times) for name, times in seconds.items()}
    for name in solvers:
        show(f"{name}: ms a pair, over {len(pairs)} pairs", 1000 * mean[name])
    show("opencv: times as fast as DualTVL1", mean["DualTVL1"] / mean["opencv"], least=25)
    show("opencv: median distance from DualTVL1, px", np.median(distances), most=0.02)
    show("tvl1: times as fast (other parameters)", mean["DualTVL1"] / mean["tvl1"], least=60)
    show("fast: time as a multiple of DIS's", mean["fast"] / mean["DIS"], most=1.5)
    show("realtime: time as a multiple of DIS's", mean["realtime"] / mean["DIS"], most=0.3)


def quality(data):
    for name, solve in one_thread_solvers().items():
        errors = [middlebury_error(data, scene, solve) for scene in MIDDLEBURY]
        title = f"{name}: error, px ({', '.join(f'{error:.3f}' for error in errors)})"
        show(title, np.mean(errors), most={"tvl1": 0.26, "fast": 0.30, "realtime": 0.36}.get(name))


def size(data):
    """The first flows of every 12th JHMDB clip, in today's format and in format 1."""
    paths = sorted((data / "jhmdb/videos").rglob("*.avi"))[::12]
    arrays = defaultdict(list)
    largest_error = 0
    with tempfile.TemporaryDirectory() as folder:
        for number, path in enumerate(paths):
            flows = optical_flow(read_frames(path)[: READ_FLOWS + 1])
            largest_error = max(largest_error, np.abs(to_even_steps(flows) / 32 - flows).max())
            new, old = (Path(folder, f"{number}-{name}") for name in ("new", "old"))
            write_array(new, to_even_steps(flows), {})
            with mock.patch.object(zarr_array, "_is_flow", return_value=False):
                write_array(old, to_steps(flows), {})
            arrays["format 2"].append(new)
            arrays["format 1"].append(old)
        seconds = Counter()
        for both in list(zip(*arrays.values(), strict=True)) * 5:
            for name, array in zip(arrays, both, strict=True):
                took, _ = timed(
                    lambda a: np.stack(list(StoredArray(a).items(0, READ_FLOWS))), array
                )
                seconds[name] += took / (5 * len(paths))
        for name, folders in arrays.items():
            size_bytes = sum(len(data) for each in folders for data in contents(each).values())
            show(f"{name}: kB a pair", size_bytes / (READ_FLOWS * len(paths)) / 1000)
            show(f"{name}: ms to read {READ_FLOWS} flows", 1000 * seconds[name])
    show("format 2: times as fast to read", seconds["format 1"] / seconds["format 2"], least=1)
    show("format 2: largest error, px", largest_error, most=1 / 32)


def _prepare(data, name, cores, device):
    """The seconds, pairs and bytes of a whole command, start-up and estimate included."""
    with tempfile.TemporaryDirectory() as home:
        pin = ["taskset", "--cpu-list", ",".join(map(str, cores))]
        command = [*pin, sys.executable, "-m", "actbench", "prepare", name, "--partial"]
        command += ["--from", data / name, "--home", home, "--device", device]
        seconds = timed(partial(subprocess.run, check=True, capture_output=True), command)[0]
        pairs = sum(video.frames - 1 for video in open_dataset(name, home).videos.values())
        files = [path for path in Path(home, "cache").rglob("*") if path.is_file()]
        return np.array([seconds, pairs, sum(path.stat().st_size for path in files)])


def _solver_seconds(clips):
    """On one thread for all clips. Then for some, alone and with the same work on a second core.

    That shows what the machine itself gives for a second core, which is less than twice if it is
    shared or lowers its clock.
    """
    solve, seconds = partial(optical_flow, threads=1), Counter()
    solve(read_frames(clips[0])[:2])
    for path in clips:
        grey = np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in read_frames(path)])
        seconds["all"] += timed(solve, grey)[0]
        seconds["alone"] += timed(solve, start := grey[:FRAMES_SIDE_BY_SIDE])[0]
        with ThreadPoolExecutor(2) as pool:
            seconds["side by side"] += np.mean(
                [t for t, _ in pool.map(timed, [solve] * 2, [start] * 2)]
            )
    return seconds


def prepare(data):
    """At the clips' own sizes, which is what `prepare` solves. Needs Linux, to pin the cores."""
    solver, cores = _solver_seconds(benchmark_clips(data)), sorted(os.sched_getaffinity(0))
    runs = [[_prepare(data, name, cores[:count], "cpu") for count in (1, 2)] for name in DATASETS]
    (one, pairs, size_bytes), (two, _, _) = np.sum(runs, axis=0)
    show("solver alone, 1 core: pairs a second", pairs / solver["all"])
    show("solver alone: 2 cores over 1", 2 * solver["alone"] / solver["side by side"])
    show("prepare, 1 core: pairs a second", pairs / one)
    show("prepare, 2 cores: pairs a second", pairs / two)
    show("prepare: share of the solver's rate", solver["all"] / one, least=0.8)
    show("prepare: 2 cores over 1", one / two, least=1.8)
    show("prepare: kB a pair in the cache", size_bytes / pairs / 1000)


def gpu(data):
    """From grey frames in main memory to flow in main memory."""
    if devices("auto") == ["cpu"]:
        print("gpu: none is present")
        return
    clips = [at_340x256(read_frames(path)) for path in benchmark_clips(data)]
    frames = np.concatenate(clips)
    for name in OUR_PRESETS:
        optical_flow(frames[:2048], name, "cuda")
        took, flows = timed(optical_flow, frames, name, "cuda")
        show(
            f"{name}: pairs a second on the GPU",
            len(flows) / took,
            2000 if name == "tvl1" else None,
        )
        sample = nearest_indices(len(flows), PAIRS_PER_CLIP * len(clips))
        gaps = [distance(flows[i], optical_flow(frames[i : i + 2], name)) for i in sample]
        show(f"{name}: mean distance from the CPU solver, px", np.mean(gaps), most=0.02)
    seconds, pairs, _ = sum(_prepare(data, n, os.sched_getaffinity(0), "cuda") for n in DATASETS)
    show(f"prepare, GPU and {core_count()} cores: pairs a second", pairs / seconds)
