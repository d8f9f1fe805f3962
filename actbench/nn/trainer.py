"""The training loop. The schedule is fixed in advance, and no epoch is chosen."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import nn

from actbench._utils.progress import Reporter, duration_text
from actbench.errors import DivergedError, InputError
from actbench.nn.checkpoints import Checkpoints
from actbench.nn.network import Stream
from actbench.nn.recipe import Recipe
from actbench.parallel import distributed

Batches = Callable[[range, range], Iterator[tuple[torch.Tensor, torch.Tensor]]]

_MOMENTUM = 0.9
_WARM_SHARE, _START_SHARE = 0.3, 0.04
_DROPOUT_SEED = 2
_SECONDS_TO_ESTIMATE, _STEPS_IN_LIVE_LOSS = 5, 20
_EXPLODED, _ENDED_WORSE = 100, 3  # times the loss of guessing


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    """Divided by 10 at intervals, or else one cycle of two half cosines."""
    if recipe.decay_every:
        return recipe.learning_rate * 0.1 ** (step // recipe.decay_every)
    done = (step + 0.5) / steps
    if done < _WARM_SHARE:
        rise = (1 - math.cos(math.pi * done / _WARM_SHARE)) / 2
        return recipe.learning_rate * (_START_SHARE + (1 - _START_SHARE) * rise)
    return (
        recipe.learning_rate
        * (1 + math.cos(math.pi * (done - _WARM_SHARE) / (1 - _WARM_SHARE)))
        / 2
    )


def _optimiser(stream: Stream) -> torch.optim.Optimizer:
    recipe, fused = stream.recipe, stream.device.type != "mps"
    options: dict[str, Any] = {"lr": recipe.learning_rate, "weight_decay": recipe.weight_decay}
    head = set(stream.backbone.get_classifier().parameters())  # type: ignore[operator]
    groups = [
        {"params": [p for p in stream.parameters() if (p in head) == is_head], "factor": factor}
        for is_head, factor in ((False, 1.0), (True, recipe.head_rate))
    ]
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(groups, momentum=_MOMENTUM, **options)
    return torch.optim.AdamW(groups, fused=fused, **options)


@dataclass
class History:
    losses: list[float] = field(default_factory=list)
    earlier_seconds: float = 0.0  # spent before a checkpoint that was resumed


class Trainer:
    def __init__(self, stream: Stream, steps: int, class_count: int, seed: int) -> None:
        self._stream, self._steps, self._seed = stream.train(), steps, seed
        self._guessing_loss = math.log(max(class_count, 3))
        self._optimiser = _optimiser(stream)
        self._scaler = torch.GradScaler(enabled=stream.precision == "float16")
        self._history, self._started = History(), time.monotonic()

    def _accumulate(self, views: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Gradients of this process's share of the batch's mean loss, in passes that fit."""
        stream, segments = self._stream, views.shape[1]
        passes = min(math.ceil(len(views) * segments / stream.micro_batch_size), len(views))
        self._optimiser.zero_grad()
        total = torch.zeros((), device=stream.device)
        for part, wanted in zip(
            views.tensor_split(passes), labels.tensor_split(passes), strict=True
        ):
            logits = stream(part.flatten(0, 1)).unflatten(0, (-1, segments)).mean(dim=1)
            losses = nn.functional.cross_entropy(logits, wanted.to(stream.device), reduction="sum")
            self._scaler.scale(loss := losses / stream.recipe.batch).backward()
            total += loss.detach()
        return total

    def _step(self, step: int, views: torch.Tensor, labels: torch.Tensor) -> float:
        stream, seeds = self._stream, [self._seed, _DROPOUT_SEED, step, distributed.rank()]
        while True:
            torch.manual_seed(int(np.random.default_rng(seeds).integers(2**63)))
            try:
                loss = self._accumulate(views, labels)
                break
            except torch.OutOfMemoryError as error:
                if stream.micro_batch_size <= views.shape[1]:
                    raise InputError(f"{stream.device} has too little free memory.") from error
                stream.micro_batch_size = max(
                    min(stream.micro_batch_size, views.shape[:2].numel()) // 2, 1
                )
        distributed.all_reduce([loss, *(p.grad for p in stream.parameters() if p.grad is not None)])
        for group in self._optimiser.param_groups:
            group["lr"] = group["factor"] * learning_rate(stream.recipe, step, self._steps)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        return loss.item()

    def _state(self) -> dict[str, Any]:
        return {
            "stream": self._stream.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "scaler": self._scaler.state_dict(),
            "losses": self._history.losses,
            "seconds": self._history.earlier_seconds + time.monotonic() - self._started,
        }

    def _resume(self, state: dict[str, Any]) -> None:
        self._stream.load_state_dict(state["stream"])
        self._optimiser.load_state_dict(state["optimiser"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        self._history = History(state["losses"], state["seconds"])

    def _check(self, loss: float, times: float) -> None:
        losses = self._history.losses
        if not loss <= times * max(self._guessing_loss, losses[0]):
            raise DivergedError(
                f"Training diverged: at step {len(losses):,} the loss is {loss:.3g}."
                " Try a lower learning_rate with --set."
            )

    def run(self, batches: Batches, checkpoints: Checkpoints, reporter: Reporter) -> History:
        if (batch := self._stream.recipe.batch) < 2 * distributed.world_size():
            raise InputError(
                f"A batch of {batch} is too small for {distributed.world_size()} processes."
            )
        if state := checkpoints.load():
            self._resume(state)
            reporter.note(f"Resuming from step {len(state['losses']):,}.")
        del state
        losses = self._history.losses
        steps, estimated = range(len(losses), self._steps), False
        slots, second_step_at = range(distributed.rank(), batch, distributed.world_size()), None
        with reporter.bar("training", self._steps, steps.start) as advance:
            for step, (views, labels) in zip(steps, batches(steps, slots), strict=True):
                losses.append(self._step(step, views, labels))
                self._check(losses[-1], _EXPLODED)
                if distributed.rank() == 0:
                    checkpoints.save_if_due(self._state)
                advance(f"loss {fmean(losses[-_STEPS_IN_LIVE_LOSS:]):.2f}")
                second_step_at = second_step_at or time.monotonic()  # the first one warms up
                if (
                    not estimated
                    and (spent := time.monotonic() - second_step_at) > _SECONDS_TO_ESTIMATE
                ):
                    left = spent / (step - steps.start) * (steps.stop - step - 1)
                    reporter.note(f"Training will take about {duration_text(left)} more.")
                    estimated = True
        self._check(fmean(losses[-math.ceil(len(losses) / 10) :]), _ENDED_WORSE)
        return self._history
