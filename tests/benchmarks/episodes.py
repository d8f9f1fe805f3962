"""How often the interval of episodes holds the true score, on generated embeddings."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from actbench.cache.video import Video
from actbench.datasets.dataset import Dataset
from actbench.datasets.manifest import Manifest
from actbench.experiment.splits import base_config, checked_splits
from actbench.protocols.episodes import Episodes
from actbench.results.leaderboard import rows_leaderboard
from actbench.results.rows import make_rows
from actbench.runs.record import Provenance, Run
from actbench.workspace import Workspace
from tests.benchmarks.measuring import show

CLASSES = 10
SOURCES_PER_CLASS = 12
CLIPS_PER_SOURCE = 3
FEATURES = 16


def _dataset():
    clips = (
        (f"{label}/{source}-{clip}", label, f"{label}/{source}")
        for label in range(CLASSES)
        for source in range(SOURCES_PER_CLASS)
        for clip in range(CLIPS_PER_SOURCE)
    )
    videos = tuple(Video(name, *rest, Path(), name, (0, 0), 9) for name, *rest in clips)
    manifest = Manifest("generated", tuple(map(str, range(CLASSES))), videos, (), preset="none")
    return Dataset(Workspace(Path("nowhere")), manifest)


def _embeddings(centres, random):
    """Some sources are far more typical of their class than others, as real ones are."""
    shape = (CLASSES, SOURCES_PER_CLASS, 1)
    sources = random.uniform(0, 2, (*shape, 1)) * centres[:, None, None]
    sources += random.normal(size=(*shape, FEATURES))
    clips = sources + 0.4 * random.normal(size=(*shape[:2], CLIPS_PER_SOURCE, FEATURES))
    clips = clips.reshape(-1, FEATURES)
    return clips / np.linalg.norm(clips, axis=1, keepdims=True)


def coverage(shots, trials, count):
    """The share of intervals that hold the mean of all trials, with and without the supports."""
    dataset = _dataset()
    protocol = Episodes(shots=shots, count=count)
    (split,) = checked_splits(dataset, protocol)
    made = Provenance(None, None, "cpu", 0, "", {})
    record = split.record(base_config(dataset, protocol), "nearest mean", 0, made)
    index = {video_id: number for number, video_id in enumerate(dataset.videos)}
    supports = np.array([[index[each] for each in fold.train] for fold in split.videos.folds])
    queries = np.array([[index[each] for each in fold.test] for fold in split.videos.folds])
    labels = np.reshape(record.labels, queries.shape)
    random = np.random.default_rng(0)
    centres = random.normal(size=(CLASSES, FEATURES))
    entries = []
    for _ in range(trials):
        features = _embeddings(centres, random)
        means = features[supports].reshape(count, protocol.ways, shots, -1).mean(axis=2)
        nearest = (features[queries] @ means.transpose(0, 2, 1)).argmax(axis=2)
        scores = np.eye(CLASSES)[np.take_along_axis(labels, nearest, axis=1).ravel()]
        records = (record, replace(record, supports=(), support_groups=()))
        entries.append([rows_leaderboard(make_rows([Run(r, scores)])).entries[0] for r in records])
    truth = np.mean([both[0].score for both in entries])
    return np.mean([[e.interval[0] <= truth <= e.interval[1] for e in both] for both in entries], 0)


def episodes(data):
    for shots in (1, 5):
        covered, by_queries_alone = coverage(shots, trials=200, count=10_000)
        show(f"{shots}-shot: percent of 95% intervals that hold the truth", 100 * covered, least=92)
        show(f"{shots}-shot: the same, allowing for reused queries alone", 100 * by_queries_alone)
