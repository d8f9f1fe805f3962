"""Videos whose class is their colour, and a model that sees it and knows its name."""

import numpy as np

import actbench
from tests.helpers import prepare_from, write_video

COLOURS = ("blue", "green", "red")
MODULE = """
import torch

class Colour(torch.nn.Module):
    image_size, image_mean, image_std = 32, (0, 0, 0), (1, 1, 1)

    def forward(self, images):
        return images.mean(dim=(2, 3))

    def encode_text(self, texts):
        return [[float(word in text) for word in ("red", "green", "blue")] for text in texts]
"""


def prepare_colours(folder, workspace):
    for channel, name in enumerate(COLOURS):
        for number in range(4):
            frames = np.random.default_rng([channel, number]).integers(90, size=(3, 32, 48, 3))
            frames[..., 2 - channel] += 150
            write_video(folder / name / f"{name}{number}.avi", frames.astype(np.uint8))
    prepare_from(workspace, folder, flow="none")
    return actbench.open_dataset()


def colour_backbone(folder):
    (folder / "net.py").write_text(MODULE)
    return f"{folder / 'net.py'}:Colour"
