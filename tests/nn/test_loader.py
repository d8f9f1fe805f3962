import shutil
from functools import partial

import numpy as np
import pytest
import torch

from actbench.errors import CacheError
from actbench.experiment.model import make_clip
from actbench.flow.encodings import XY
from actbench.nn import loader
from actbench.nn.loader import EvaluationDataset, Loader, TrainingDataset
from actbench.nn.recipe import Recipe
from actbench.nn.sampling import FrameSequence, ViewSampler
from actbench.representations.flow import Encoded


@pytest.mark.slow
def test_worker_processes_give_the_same_bytes_and_the_same_errors(demo, monkeypatch):
    monkeypatch.setattr(loader, "_MIN_BYTES_PER_WORKER", 1)
    inputs, videos = {"xy": Encoded(demo.flow, XY())}, list(demo.videos.values())[::24]
    clips = [make_clip(demo.cache, video.sha256, video.frames, inputs) for video in videos]
    items = [FrameSequence(clip.frames - 1, partial(clip.read, "xy")) for clip in clips]
    sampler = ViewSampler(Recipe(input_px=32, batch=20, epochs=0, steps=5), XY(), 10)
    dataset = TrainingDataset(sampler, items, np.arange(4), seed=7)

    def batches(workers):
        return list(Loader("cpu", workers).training_batches(dataset, first_step=2))

    wanted = batches(0)
    torch.testing.assert_close(batches(2), wanted)
    assert [views.shape for views, _ in wanted] == [(20, 1, 10, 2, 32, 32)] * 3
    np.testing.assert_array_equal(wanted[1][0][17], dataset[3 * 20 + 17][0])
    tested = Loader("cpu").evaluation_batches(EvaluationDataset(sampler, items))
    for views, clip in zip(tested, items, strict=True):
        by_start = [sampler.test_views(clip, sample) for sample in range(5)]
        np.testing.assert_array_equal(views, np.concatenate(by_start))
    read_here = videos[dataset[0][1]]  # for the shape of a sample
    for video in videos:
        if video is not read_here:
            shutil.rmtree(video.flow_path)
    with pytest.raises(CacheError, match=r"^The cache lacks"):
        batches(1)


def test_a_small_job_starts_no_worker(monkeypatch):
    monkeypatch.setattr(loader, "DataLoader", None)
    sampler = ViewSampler(Recipe(input_px=32), None, 1)
    clip = FrameSequence(1, lambda *_: np.full((1, 32, 32, 3), 7, np.uint8))
    (views,) = Loader("cpu", 24).evaluation_batches(EvaluationDataset(sampler, [clip]))
    assert views.shape == (10, 1, 3, 32, 32)
    assert (views == 7).all()
