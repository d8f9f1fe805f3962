"""An augmented sample of 10 flows, against 20 JPEG files read with OpenCV."""

import tempfile
import time
from collections import Counter, deque
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch

from actbench import open_dataset, read_frames
from actbench.cache.builder import build
from actbench.experiment.variants import make_entries
from actbench.nn.loader import Loader, TrainingDataset
from actbench.nn.sampling import FrameSequence, ViewSampler
from actbench.parallel.devices import core_count
from actbench.representations.flow import Encoded
from actbench.representations.frames import Jpegs
from actbench.workspace import Workspace
from tests.benchmarks.measuring import show, timed
from tests.helpers import Log, benchmark_clips, contents, prepare_from, write_video

FRAMES_PER_CLIP, ROUNDS, SIDES = 30, 25, (256, 224, 192, 168)
WARM, STEPS, BATCH = 8, 60, 64


def jpeg_sample(folder, length, random):
    """The crop and resize are ours, so the sample is the same but for JPEG's losses."""
    start, mirrored = random.integers(length - 9), random.random() < 0.5
    height, width = random.choice(SIDES), random.choice(SIDES)
    top, left = random.integers(2) * (256 - height), random.integers(2) * (340 - width)
    sample = np.empty((20, 224, 224), np.uint8)
    for index, plane in enumerate(sample):
        picture = cv2.imread(f"{folder}/{2 * start + index}.jpg", cv2.IMREAD_GRAYSCALE)
        crop = picture[top : top + height, left : left + width]
        cv2.resize(crop, (224, 224), plane, interpolation=cv2.INTER_NEAREST_EXACT)
        if mirrored:
            plane[:] = cv2.flip(255 - plane if index % 2 == 0 else plane, 1)
    return sample


def _write_jpegs(folder, encoded):
    folder.mkdir(parents=True)
    for index, plane in enumerate(np.moveaxis(encoded, -1, 1).reshape(-1, 256, 340)):
        cv2.imwrite(f"{folder}/{index}.jpg", plane)
    return folder, len(encoded)


def _clips(dataset, representation):
    return [
        FrameSequence(video.frames - 1, partial(dataset.cache.read, representation, video.sha256))
        for video in dataset.videos.values()
    ]


def _cpu_timed(function, *arguments):
    """Quicker than `cpu_timed`, as it looks for no other process."""
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def _decode_only(array, random):
    """The least that a derived sample can cost: its flows, read and decompressed."""
    start = random.integers(len(array) - 9)
    deque(array.items(start, start + 10), 0)


def _compare(root, method, derived, stored):
    (variant,) = make_entries([method], "paper")
    encoding = variant.parameters.encoding
    sampler, name = ViewSampler(variant.parameters, encoding, 10), encoding.name
    videos, random = list(stored.videos.values()), np.random.default_rng(0)
    files = [_write_jpegs(root / name / v.sha256, v.encoded(name)) for v in videos]
    ours = {
        way: _clips(dataset, Encoded(dataset.flow, encoding))
        for way, dataset in (("stored", stored), ("derived", derived))
    }
    flows = [derived.cache.open(derived.flow, video.sha256) for video in videos]
    sampler.training_views(ours["derived"][0], random)  # compiles, and fills the lookup table
    seconds = Counter()
    for index in list(range(len(videos))) * ROUNDS:
        seconds["JPEG files"] += _cpu_timed(jpeg_sample, *files[index], random)
        seconds["decompressing flow alone"] += _cpu_timed(_decode_only, flows[index], random)
        for way, clips in ours.items():
            seconds[way] += _cpu_timed(sampler.training_views, clips[index], random)
    for way, total in seconds.items():
        show(f"{name}, {way}: ms a sample", 1000 * total / (ROUNDS * len(videos)))
    for way in ours:
        show(f"{name}, {way}: times as fast as JPEG files", seconds["JPEG files"] / seconds[way], 1)
    recipe = replace(variant.parameters, steps=WARM + STEPS, batch=BATCH)
    labels = np.zeros(len(videos), int)
    dataset = TrainingDataset(replace(sampler, recipe=recipe), ours["stored"], labels, seed=0)
    for workers in sorted({0, 1, core_count()}):
        # With workers the batches go to a GPU, so torch has no threads here to take their cores.
        torch.set_num_threads(1 if workers else core_count())
        batches = Loader("cpu", workers).training_batches(dataset)
        for _ in islice(batches, WARM):
            pass
        took = timed(deque, batches, 0)[0]
        show(f"{name}, stored, {workers} worker processes: samples a second", STEPS * BATCH / took)


def loader(data):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for number, path in enumerate(benchmark_clips(data)):
            frames = [
                cv2.resize(frame, (340, 256)) for frame in read_frames(path)[:FRAMES_PER_CLIP]
            ]
            write_video(root / "videos" / "all" / f"{number}.avi", frames)
        prepare_from(Workspace(root / "derived"), root / "videos")
        prepare_from(Workspace(root / "stored"), root / "videos", encode=["mos-1px", "xy"])
        derived, stored = (open_dataset(home=root / name) for name in ("derived", "stored"))
        for method in ("temporal", "mos"):
            _compare(root, method, derived, stored)
        build(stored.cache, [Jpegs()], stored.manifest.videos, Log())
        size = sum(map(len, contents(root / "stored" / "cache" / Jpegs().key).values()))
        show("rgb: kB a frame", size / sum(video.frames for video in stored.videos.values()) / 1000)
