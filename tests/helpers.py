"""Real files and processes for tests, and short forms of the public API."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest

from actbench import load_results, predict, prepare, run
from actbench._utils.progress import Reporter

ROOT = Path(__file__).parents[1]
DATA_VARIABLE = "ACTBENCH_TEST_DATA"
LOOPBACK = "127.0.0.1"
MIDDLEBURY = ("Grove2", "Hydrangea", "RubberWhale", "Urban2")


class Log(Reporter):
    """Keeps notes as text, and bars as their title and total."""

    def __init__(self):
        self.events = []

    def note(self, message):
        self.events.append(message)

    def bar(self, title, total, *more, **options):
        self.events.append((title, total))
        return super().bar(title, total)

    @property
    def text(self):
        return "\n".join(event for event in self.events if isinstance(event, str))


def shifting(count, shift=(3, -1), shape=(48, 64), seed=0):
    """Grey frames of a texture that moves by `shift`, as (x, y), each frame."""
    noise = np.random.default_rng(seed).normal(size=(shape[0] * 2, shape[1] * 2))
    texture = cv2.GaussianBlur(noise, (0, 0), 2)
    texture = np.clip(128 + 50 * texture / texture.std(), 0, 255).astype(np.uint8)
    moved = (np.roll(texture, (t * shift[1], t * shift[0]), axis=(0, 1)) for t in range(count))
    return np.stack([frame[: shape[0], : shape[1]] for frame in moved])


def write_video(path, frames, codec="FFV1"):
    """Frames are grey or RGB. The default codec is lossless."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 25, frames[0].shape[1::-1])
    for frame in frames:
        conversion = cv2.COLOR_GRAY2BGR if frame.ndim == 2 else cv2.COLOR_RGB2BGR
        writer.write(cv2.cvtColor(frame, conversion))
    writer.release()
    return path


def class_folders(folder, classes=("down", "right"), each=3, frames=4, shape=(32, 48)):
    """Different videos, named CLASS/N.avi. The first class moves down, and the others right."""
    for label, name in enumerate(classes):
        for number in range(each):
            shift = (label, int(not label))
            pictures = shifting(frames, shift, shape, seed=100 * label + number)
            write_video(folder / name / f"{number}.avi", pictures)
    return folder


def prepare_from(workspace, *sources, name="mine", log=None, **options):
    """Returns the manifest. `options` are those of `actbench.prepare`."""
    options |= {"device": "cpu", "home": workspace.root, "progress": log or False}
    dataset = prepare(name, sources, **options)
    return dataset and dataset.manifest


def paths_of(manifest):
    return {video.id: video.path for video in manifest.videos}


def groups_by_id(manifest):
    return {video.id: video.group for video in manifest.videos}


def flip_a_bit(path, position):
    """As a failing disk would: the size and the time stay the same."""
    status, data = path.stat(), bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def run_python(code, *arguments, cwd=ROOT, **environment):
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )


def actbench(*arguments, **environment):
    """Run the installed command."""
    return subprocess.run(
        [Path(sys.executable).with_name("actbench"), *map(str, arguments)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )


def free_port():
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(FileNotFoundError):  # a folder went while it was being listed
            if condition():
                return
        assert time.monotonic() < deadline
        time.sleep(0.01)


def distance(a, b):
    return float(np.linalg.norm(a - b, axis=-1).mean())


def middlebury_error(data, name, solve):
    """The mean end-point error of `solve`, which maps two grey frames to their flow."""
    folder = data / "middlebury" / name
    pictures = (cv2.imread(str(folder / f"frame{number}.png")) for number in (10, 11))
    flow = solve(np.stack([cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY) for picture in pictures]))
    truth = cv2.readOpticalFlow(str(folder / "flow10.flo"))
    known = (np.abs(truth) < 1e6).all(axis=-1)
    return distance(flow.reshape(truth.shape)[known], truth[known])


def benchmark_clips(data):
    return [p for name in ("hmdb51", "ucf101") for p in sorted((data / name).rglob("*.avi"))]


def at_340x256(frames):
    return np.stack([cv2.resize(cv2.cvtColor(f, cv2.COLOR_RGB2GRAY), (340, 256)) for f in frames])


class Trap:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def compared(workspace, test="paired", dataset=None, names=None, **wanted):
    return load_results(dataset, names, home=workspace.root, **wanted).compare(test)


def run_methods(dataset, *methods, splits=1, seed=0, log=None, **options):
    """Returns the runs. `options` are those of `actbench.run`."""
    options |= {"device": "cpu", "progress": log or False}
    return run(methods, dataset, splits=splits, seeds=seed, **options).runs


def example(name):
    """The text of the file of that name below examples/."""
    (path,) = (ROOT / "examples").rglob(name)
    return path.read_text(encoding="utf-8")


def predicted(workspace, saved_run, paths):
    """A row of scores for each file, in the order of the run's classes."""
    record = saved_run.record
    options = {"split": record.split, "seed": record.seed, "device": "cpu", "progress": False}
    predictions = predict(saved_run.name, paths, home=workspace.root, **options)
    return np.array([[found.scores[name] for name in record.classes] for found in predictions])


def program(name):
    """Its path. Like the real data, it is required in CI."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed.")
    return path
