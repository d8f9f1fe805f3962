"""The cost of CSP, of the handcrafted descriptors and of a large comparison."""

import subprocess
import sys
import tempfile
from collections import Counter, deque
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from actbench import optical_flow, read_frames
from actbench._utils.arrays import nearest_indices
from actbench.datasets.official import find_official
from actbench.features import csp as ours
from actbench.features.descriptors import get_descriptor
from actbench.runs.record import Provenance, Record, Run, RunConfig
from actbench.runs.store import save_runs
from actbench.workspace import Workspace
from tests.benchmarks.measuring import show, timed

WINDOWS = ("hog", "hof", "hog-hof", "mbh", "gbh", "hog3d", "hofm", "ofcm")
ROUNDS, METHODS, CLIPS_TO_DESCRIBE = 5, 100, 8


def _grey(path):
    return [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in read_frames(path)]


def csp(data):
    """The same trials and shrinkage, on one thread, in turns."""
    import mne
    import mne.decoding

    paths = [
        sorted((data / "jhmdb/videos" / name).glob("*.avi"))[:36] for name in ("golf", "pullup")
    ]
    labels, signals = np.repeat([0, 1], 36), []
    for path in paths[0] + paths[1]:
        frames = np.stack(
            [cv2.resize(f, (20, 20), interpolation=cv2.INTER_AREA) for f in _grey(path)]
        )
        signals.append(ours.normalise(frames[nearest_indices(len(frames), 40)].reshape(40, 400)))
    trials, seconds = np.transpose(signals, (0, 2, 1)).astype(float), Counter()

    def fit():
        ((first, second),) = ours.contrasts(signals, labels)
        return ours.spatial_filters(ours.shrink(first, 0.5), ours.shrink(second, 0.5), 5)

    fits = {"actbench": fit, "MNE": lambda: mne.decoding.CSP(10, reg=0.5).fit(trials, labels)}
    with threadpool_limits(1), mne.use_log_level("error"):
        for each in fits.values():
            each()
        for name in list(fits) * ROUNDS:
            seconds[name] += timed(fits[name])[0] / ROUNDS
    for name, took in seconds.items():
        show(f"{name}: ms to fit CSP to 72 clips of 400 channels", 1000 * took)
    show(
        f"csp: times as fast as MNE {mne.__version__}",
        seconds["MNE"] / seconds["actbench"],
        least=3,
    )


def descriptors(data):
    """On JHMDB's 320x240, from grey frames and flow in memory, on one thread."""
    paths = sorted((data / "jhmdb/videos").glob("*/*.avi"))
    clips = [_grey(paths[index]) for index in nearest_indices(len(paths), CLIPS_TO_DESCRIBE)]
    videos = [(frames, optical_flow(np.stack(frames))) for frames in clips]
    with threadpool_limits(1):
        for kind in (*WINDOWS, "dt", "idt"):

            def describe(frames, flows, kind=kind):
                deque(get_descriptor(kind).describe(iter(frames), iter(flows), len(flows)), 0)

            describe(*videos[0])
            took = sum(timed(describe, *video)[0] for video in videos)
            least = 100 if kind in WINDOWS else {"idt": 10}.get(kind)
            show(f"{kind}: frames a second", sum(map(len, clips)) / took, least)


def _save_generated_runs(workspace, lists):
    """Random scores on UCF101's real splits and groups."""
    random, made = np.random.default_rng(0), Provenance(None, None, "cpu", 1, "2026-01-01", {})
    for number, split in enumerate(lists.splits, 1):
        labels = [lists.classes.index(lists.class_of(each)) for each in split.test]
        groups = tuple(lists.groups[each] for each in split.test)
        for method in range(METHODS):
            scores = random.normal(size=(len(labels), len(lists.classes))).astype(np.float32)
            scores[range(len(labels)), labels] += 2 + method / 50
            config = RunConfig("ucf101", "generated", name := f"method{method}", 1, None, {}, {})
            videos = (lists.classes, split.train, split.test, tuple(labels), (), groups)
            run = Run(
                Record(config, name, False, False, True, number, split.digest, 0, made, *videos),
                scores,
            )
            save_runs(workspace, [run])


def compare(data):
    with tempfile.TemporaryDirectory() as home:
        _save_generated_runs(Workspace(Path(home)), find_official("ucf101", [data / "ucf101"]))
        for test in ("paired", "nemenyi", "wilcoxon"):
            command = [sys.executable, "-m", "actbench", "compare", "--test", test, "--home", home]
            took = timed(lambda c: subprocess.run(c, check=True, capture_output=True), command)[0]
            show(f"compare --test {test}: seconds for {METHODS} methods on UCF101", took, most=30)
