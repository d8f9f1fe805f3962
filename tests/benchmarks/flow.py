"""Flow's speed, quality and size against their targets. docs/flow.md explains each figure."""

import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from actbench import open_dataset, optical_flow, read_frames
from actbench._utils.arrays import nearest_indices
from actbench._utils.devices import core_count, devices
from actbench._utils.opencv import dual_tvl1
from actbench.cache.zarr_writer import compress
from actbench.representations.flow import to_steps
from tests.benchmarks.measuring import show, timed
from tests.helpers import (
    MIDDLEBURY,
    at_340x256,
    benchmark_clips,
    distance,
    middlebury_error,
)

PAIRS_PER_CLIP, FRAMES_SIDE_BY_SIDE = 3, 17
DATASETS = ("hmdb51", "ucf101")
OUR_PRESETS = ("opencv", "tvl1", "fast")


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
    pairs = []
    for path in benchmark_clips(data):
        frames = read_frames(path)
        pairs += [
            at_340x256(frames[i : i + 2]) for i in nearest_indices(len(frames) - 1, PAIRS_PER_CLIP)
        ]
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


def quality(data):
    for name, solve in one_thread_solvers().items():
        errors = [middlebury_error(data, scene, solve) for scene in MIDDLEBURY]
        title = f"{name}: error, px ({', '.join(f'{error:.3f}' for error in errors)})"
        show(title, np.mean(errors), most={"tvl1": 0.26, "fast": 0.30}.get(name))


def size(data):
    sizes = []
    for path in benchmark_clips(data):
        flows = optical_flow(at_340x256(read_frames(path)))
        sizes += [len(compress(to_steps(flow))) for flow in flows]
    show(f"tvl1: kB a pair at 340x256, over {len(sizes)} pairs", np.mean(sizes) / 1000, most=50)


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
    show("prepare: kB a pair in the cache", size_bytes / pairs / 1000, most=50)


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
