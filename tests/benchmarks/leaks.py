"""What padding each clip to the longest of its class is worth by itself."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from actbench._utils.progress import Reporter
from actbench.datasets.dataset import Dataset
from actbench.datasets.folds import make_folds
from actbench.experiment.model import Model, build_inputs
from actbench.experiment.tasks import load_task
from actbench.experiment.variants import make_entries
from actbench.methods.base import Context
from actbench.protocols.pairs import PaddedSplit, Pairs
from actbench.workspace import Workspace
from tests.benchmarks.measuring import show
from tests.helpers import prepare_from

CLASSES = load_task("csp-pairs-jhmdb").protocol.classes
PADDED_FRAMES = (646, 130)  # the longest clips of HMDB51's brush_hair and cartwheel
CONTEXT = Context(0, "cpu", Reporter())


def _halves(dataset, name):
    """One class as two, with no source in both."""
    whole = dataset.only([name]).manifest
    first = make_folds(whole.videos, 2)[0].test
    videos = tuple(replace(video, label=int(video.id in first)) for video in whole.videos)
    return Dataset(dataset.cache.workspace, replace(whole, classes=("a", "b"), videos=videos))


def _accuracies(dataset, variants):
    folds = Pairs(folds=5).split(dataset, 1).folds
    split = PaddedSplit(folds, frames_by_label=PADDED_FRAMES)
    right = np.zeros(len(variants))
    for fold in folds:
        labels = [dataset.videos[each].label for each in fold.test]
        shared = {}
        for place, variant in enumerate(variants):
            model = Model.fit(variant, dataset, fold.train, CONTEXT, split, shared)
            right[place] += (model.score(dataset, fold.test).argmax(axis=1) == labels).sum()
    return right / len(split.test_ids)


def _padding(dataset):
    halves = [_halves(dataset, name) for name in CLASSES]
    as_published = load_task("csp-pairs-as-published").settings
    for title, settings in (
        ("resampled to one length", {"shrinkage": 0.5}),
        ("padded, as dbcsp", as_published),
        ("padded, as dbcsp but unscaled", as_published | {"scaling": "none"}),
        ("padded, centred, variance per frame", {"shrinkage": 0.5, "frames": 0}),
    ):
        names = [f"csp[classifier=lda,features={each}]" for each in ("var", "more", "three")]
        variants = make_entries(names, None, settings)
        build_inputs(
            dataset.cache,
            variants[0].inputs(dataset.flow).values(),
            dataset.manifest.videos,
            Reporter(),
        )
        found = np.mean([_accuracies(each, variants) for each in halves], axis=0)
        for name, accuracy in zip(names, found, strict=True):
            show(f"{title}: {name[15:-1]}", 100 * accuracy)


def leaks(data):
    with tempfile.TemporaryDirectory() as home:
        folders = [data / "jhmdb/splits", *(data / "jhmdb/videos" / name for name in CLASSES)]
        workspace = Workspace(Path(home))
        dataset = Dataset(
            workspace, prepare_from(workspace, *folders, name="jhmdb", flow="none", partial=True)
        )
        _padding(dataset)
