"""Trains a small 3D network on random views. As a script, it is one process of torchrun."""

import sys

import numpy as np
import torch
from torch import nn

from actbench._utils.progress import Reporter
from actbench.nn.network import VideoClassifier
from actbench.nn.recipe import Recipe
from actbench.nn.trainer import Checkpoints, Trainer
from actbench.parallel import distributed

BATCH = 7
SEGMENTS = 2


class VideoNet(VideoClassifier):
    """Not from timm. It has a frozen norm and an unused layer, and can run out of memory."""

    def __init__(self, max_views=None, **settings):
        defaults = {"optimiser": "sgd", "learning_rate": 0.1, "freeze_norm": True}
        recipe = Recipe(batch=BATCH, segments=SEGMENTS, precision="float32", **defaults | settings)
        super().__init__(recipe, 3, "cpu")
        torch.manual_seed(0)
        self.max_views = max_views
        # The first norm is never frozen. Beside the path of the loss, it cannot tell shares apart.
        self.unused = nn.BatchNorm3d(3)
        self.body = nn.Sequential(nn.Conv3d(3, 2, 2), nn.BatchNorm3d(2), nn.Tanh(), nn.Flatten())
        self.head = nn.Linear(18, 3)

    def rgb_normalisation(self):
        return np.zeros(3), np.ones(3)

    def head_parameters(self):
        return list(self.head.parameters())

    def forward(self, views):
        if self.max_views is not None and len(views) > self.max_views:
            raise torch.OutOfMemoryError
        videos = views.transpose(1, 2) / 255
        self.unused(videos)
        return self.head(self.body(videos))


def batches(first_step, steps=4):
    share = slice(distributed.rank(), None, distributed.world_size())
    for step in range(first_step, steps):
        generator = torch.Generator().manual_seed(step)
        views = torch.randint(256, (BATCH, SEGMENTS, 2, 3, 4, 4), generator=generator)
        yield views.byte()[share], (torch.arange(BATCH) % 3)[share]


def train(model, steps=4):
    trainer = Trainer(model, steps=steps, class_count=3, seed=0)
    return trainer.fit(lambda first: batches(first, steps), Checkpoints(None), Reporter())


def learnt(state):
    """The first norm's running statistics depend on how a batch was divided."""
    return {name: tensor for name, tensor in state.items() if not name.startswith("unused.")}


if __name__ == "__main__":
    # Rank 0 takes its 4 samples in one pass, and rank 1 has room for one of its 3 at a time.
    with distributed.process_group("cpu"):
        model = VideoNet(max_views=SEGMENTS if distributed.rank() else None)
        losses = train(model).losses
        torch.save((model.state_dict(), losses), f"{sys.argv[1]}/{distributed.rank()}.pt")
        if distributed.rank():
            distributed.broadcast(None)
