"""The training loop, and scoring with what it trained. The schedule is fixed in advance."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import nn

from actbench.arrays import Array, Bytes
from actbench.errors import ActbenchError
from actbench.flow.encodings import Encoding
from actbench.progress import Reporter
from actbench.streams.backbone import make_backbone
from actbench.streams.recipe import Recipe
from actbench.streams.sampling import FlowClip, Sampler


class Stream:
    """A network, with the channel statistics of its training set."""

    def __init__(
        self, network: nn.Module, sampler: Sampler, statistics: tuple[Array, Array], device: str
    ) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._sampler, self._device = sampler, device
        self._mean, self._deviation = (
            torch.tensor(np.tile(values, sampler.recipe.flows), dtype=torch.float32, device=device)
            for values in statistics
        )

    def logits(self, views: Sequence[Bytes]) -> torch.Tensor:
        stacks = torch.from_numpy(np.stack(views)).to(self._device)
        interleaved = stacks.permute(0, 2, 3, 1, 4).flatten(3)
        standard = (interleaved - self._mean) / self._deviation
        logits: torch.Tensor = self.network(standard.permute(0, 3, 1, 2))
        return logits

    @torch.no_grad()
    def score(self, clips: Sequence[FlowClip], reporter: Reporter) -> Array:
        """The softmax of each clip's mean logits over its test views."""
        self.network.eval()
        scores = []
        with reporter.bar("testing", len(clips)) as advance:
            for clip in clips:
                logits = self.logits(self._sampler.test_views(clip))
                scores.append(logits.mean(dim=0).softmax(dim=0).cpu().numpy())
                advance()
        return np.stack(scores)


def _shuffled_forever(count: int, random: np.random.Generator) -> Iterator[int]:
    while True:
        yield from random.permutation(count).tolist()


def train_stream(
    clips: Sequence[FlowClip],
    labels: Array,
    class_count: int,
    recipe: Recipe,
    encoding: Encoding,
    seed: int,
    device: str,
    reporter: Reporter,
) -> Stream:
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    torch.backends.cudnn.deterministic = True
    sampler = Sampler(recipe, encoding)
    network = make_backbone(recipe, class_count)
    stream = Stream(network, sampler, sampler.statistics(clips, random), device)
    steps = math.ceil(recipe.epochs * len(clips) / recipe.batch)
    optimiser = torch.optim.AdamW(
        network.parameters(), weight_decay=recipe.weight_decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, recipe.learning_rate, steps)
    order = _shuffled_forever(len(clips), random)
    network.train()
    with reporter.bar("training", steps) as advance:
        for step in range(steps):
            batch = list(islice(order, recipe.batch))
            logits = stream.logits([sampler.training_view(clips[i], random) for i in batch])
            loss = nn.functional.cross_entropy(logits, torch.tensor(labels[batch], device=device))
            if not math.isfinite(loss.item()):
                raise ActbenchError(
                    f"Training diverged at step {step + 1}. Try a lower learning_rate with --set."
                )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            advance(f"loss {loss.item():.2f}")
    return stream
