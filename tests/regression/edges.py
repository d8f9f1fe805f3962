"""A model of images and texts for the patterns, small enough to write down."""

import torch
from torch import nn

WORDS = {"checks": [1.0, 1.0], "columns": [1.0, 0.0], "rows": [0.0, 1.0]}


class Edges(nn.Module):
    """Embeds a picture as how much it changes across and down, and a text by its pattern."""

    image_size = 48

    def forward(self, images):
        changes = [images.diff(dim=axis).square().mean(dim=(1, 2, 3)) for axis in (3, 2)]
        return torch.stack(changes, dim=1)

    def encode_text(self, texts):
        return torch.tensor([WORDS[text.split()[-1].rstrip(".")] for text in texts])
