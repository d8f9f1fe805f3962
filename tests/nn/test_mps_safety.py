"""What MPS cannot bear, checked on other devices: asynchronous copies, and two threads at once."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from actbench._utils.torch_utils import to_device
from actbench.encoders.build import resolve
from actbench.nn.loader import EvaluationDataset, Loader, TrainingDataset
from actbench.nn.network import StackedFrameClassifier
from actbench.nn.recipe import Recipe
from actbench.nn.sampling import FrameSequence, ViewSampler
from actbench.representations.base import Job
from actbench.representations.embeddings import Embeddings
from tests.nn.micro_net import MicroNet


@pytest.mark.parametrize(("device", "asynchronous"), [("mps", False), ("cuda:1", True)])
def test_only_a_copy_to_cuda_is_asynchronous(device, asynchronous):
    tensor = SimpleNamespace(to=lambda device, non_blocking: non_blocking)
    assert to_device(tensor, device) is asynchronous


def test_the_loader_and_the_network_wait_for_their_copies(monkeypatch):
    real_to = torch.Tensor.to
    asynchronous = []

    def to(tensor, *arguments, **options):
        asynchronous.append(options.get("non_blocking", False))
        return real_to(tensor, *arguments, **options)

    recipe = Recipe(input_px=32, batch=2, steps=1, precision="float32")
    model = StackedFrameClassifier(MicroNet(2, 0), recipe, 3, "cpu")
    sampler = ViewSampler(recipe, None, 1)
    clips = [FrameSequence(1, lambda *_: np.zeros((1, 32, 32, 3), np.uint8))]
    monkeypatch.setattr(torch.Tensor, "to", to)
    next(Loader("cpu").training_batches(TrainingDataset(sampler, clips, np.array([0]), 0)))
    model.predict_proba(next(Loader("cpu").evaluation_batches(EvaluationDataset(sampler, clips))))
    assert asynchronous
    assert not any(asynchronous)


def test_embedding_threads_never_use_the_device_together(monkeypatch):
    running = []
    most_at_once = []

    def watched(real):
        def call(*arguments, **options):
            running.append(real)
            time.sleep(0.005)
            most_at_once.append(len(running))
            running.pop()
            return real(*arguments, **options)

        return call

    for name in ("to", "float", "cpu"):
        monkeypatch.setattr(torch.Tensor, name, watched(getattr(torch.Tensor, name)))
    embeddings = Embeddings.of(resolve("micro_net", pretrained=False), input_px=32, frames=2)

    def embed(_):
        embeddings.hold_on_device("cpu")  # as each thread of a Dask worker does
        frames = iter(np.zeros((2, 40, 50, 3), np.uint8))
        job = Job(None, frames=2, shared_frames=lambda request: frames)
        return list(embeddings.compute(iter(()), job))

    with ThreadPoolExecutor(4) as pool:
        assert np.shape(list(pool.map(embed, range(8)))) == (8, 2, 4)
    assert max(most_at_once) == 1
