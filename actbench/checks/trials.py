"""Small real jobs on a device, on generated pictures. None needs a file or the network."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from actbench._utils.progress import Reporter
from actbench.flow.compute import optical_flow
from actbench.flow.gpu.check import moving_pattern
from actbench.nn.backbone import make_backbone
from actbench.nn.checkpoints import Checkpoints
from actbench.nn.network import StackedFrameClassifier
from actbench.nn.recipe import FlowRecipe
from actbench.nn.trainer import Trainer

_CLASSES = 2


@dataclass(frozen=True)
class TrainingTrial:
    """How a short training went."""

    precision: str
    losses: list[float]
    samples_per_second: float


def pattern_video(frames: int, height: int, width: int) -> np.ndarray:
    """Return grey frames of a texture that moves to and fro."""
    return moving_pattern(height, width).take(np.resize([0, 1, 2, 1], frames), axis=0)


def flow_rate(device: str, frames: np.ndarray, preset: str = "tvl1") -> float:
    """Return the pairs a second that a device solves, once it has compiled its kernels."""
    optical_flow(frames[:3], preset, device)
    start = time.perf_counter()
    flows = optical_flow(frames, preset, device)
    return len(flows) / (time.perf_counter() - start)


def train_briefly(device: str, recipe: FlowRecipe) -> TrainingTrial:
    """Train for the recipe's steps to tell noise that moves left from noise that moves right."""
    torch.manual_seed(0)
    channels = 2 * recipe.flows
    backbone = make_backbone(recipe, channels, _CLASSES)
    model = StackedFrameClassifier(backbone, recipe, channels, device)
    model.set_normalisation(np.full(2, 128.0), np.full(2, 32.0))
    shape = (recipe.batch, 1, recipe.flows, 2, recipe.input_px, recipe.input_px)
    labels = torch.arange(recipe.batch) % _CLASSES
    views = torch.randint(80, 144, shape, dtype=torch.uint8)
    views[labels == 1, :, :, 0] += 32
    started_at = []

    def batches(first_step: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for _ in range(first_step, recipe.steps):
            started_at.append(time.perf_counter())
            yield views.to(device), labels.to(device)

    trainer = Trainer(model, steps=recipe.steps, class_count=_CLASSES, seed=0)
    history = trainer.fit(batches, Checkpoints(None), Reporter())
    # The first step is slow while the device warms up.
    seconds = time.perf_counter() - started_at[1]
    return TrainingTrial(
        model.precision, history.losses, (recipe.steps - 1) * recipe.batch / seconds
    )
