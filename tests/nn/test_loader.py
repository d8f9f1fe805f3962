import shutil
from functools import partial

import numpy as np
import pytest
import torch

from actbench.errors import CacheError
from actbench.experiment.clips import make_clip
from actbench.flow.encodings import XY
from actbench.nn.loader import Loader
from actbench.nn.recipe import Recipe
from actbench.nn.sampling import FrameSequence, Sampler
from actbench.representations.flow import Encoded


def test_worker_processes_give_the_same_bytes_and_the_same_errors(demo, workspace):
    inputs, videos = {"xy": Encoded(demo.flow, XY())}, list(demo.videos.values())[::24]
    clips = [make_clip(demo.cache, video.sha256, video.frames, inputs) for video in videos]
    items = [FrameSequence(clip.frames - 1, partial(clip.read, "xy")) for clip in clips]
    sampler = Sampler(Recipe(input_px=32, batch=40), XY(), 10)

    def batches(workers):
        return list(
            Loader(sampler, items, "cpu", workers).batches(
                np.arange(4), 7, range(2, 5), range(1, 40, 2)
            )
        )

    torch.testing.assert_close(batches(2), wanted := batches(0))
    assert [views.shape for views, _ in wanted] == [(20, 1, 20, 32, 32)] * 3
    for views, each in zip(Loader(sampler, items, "cpu").views_to_test(), items, strict=True):
        np.testing.assert_array_equal(views, list(sampler.test_views(each)))
    shutil.rmtree(workspace.cache)
    with pytest.raises(CacheError, match=r"^The cache lacks"):
        batches(1)
