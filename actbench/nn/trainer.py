"""The training loop, with its optimiser, learning rate schedule and checkpoints.

The schedule is fixed in advance, and no epoch is chosen.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import SGD, AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, MultiStepLR
from torch.overrides import TorchFunctionMode

from actbench._utils.arrays import Array
from actbench._utils.files import atomic_write
from actbench._utils.progress import Reporter, duration_text
from actbench._utils.records import check_format
from actbench._utils.torch_utils import cudnn_benchmark, read_later, wrap_out_of_memory
from actbench.errors import CacheError, DivergedError, InputError, option
from actbench.nn.network import VideoClassifier
from actbench.nn.recipe import TrainingRecipe
from actbench.parallel import distributed

Batches = Callable[[int], Iterator[tuple[Tensor, Tensor]]]
"""Yields this process's share of each batch, from the given step on: the views, as uint8
(n, segment, time, channel, height, width), and the labels, both on the model's device."""

_DROPOUT_STREAM = 2  # keeps dropout's random numbers apart from those of nn/loader.py
_SECONDS_BEFORE_ESTIMATE = 5
_STEPS_IN_SHOWN_LOSS = 20
# Training has diverged past these multiples of the first loss, or of the loss of guessing.
_MAX_LOSS_RATIO = 100
_MAX_FINAL_LOSS_RATIO = 3
_SPARE_COPIES_OF_WEIGHTS = 3  # AdamW's two moments, and DistributedDataParallel's buckets

_TRIAL_STEPS = 3
_MAX_TRIED_SAMPLES = 32

_MOMENTUM = 0.9
_WARMUP_SHARE = 0.3  # of the steps
_WARMUP_START_FACTOR = 0.04

CHECKPOINT_FORMAT = 2  # 1 also had a factor for each group's learning rate, which is not read
MIN_INTERVAL_S = 30.0
WORK_PER_SAVE = 30  # so that saving takes about 3% of the time at most

_TIME_AXIS = -3  # in a 3D convolution's input, and in its weights


@dataclass
class History:
    """The loss and the learning rate of each step."""

    losses: list[float] = field(default_factory=list)
    learning_rates: list[float] = field(default_factory=list)
    earlier_seconds: float = 0.0  # spent before a checkpoint that was resumed


class Checkpoints:
    """Loads and saves the state of an unfinished training, in one file that is replaced whole.

    With no path, it does neither.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._next_save_at = time.monotonic() + MIN_INTERVAL_S

    def load(self) -> dict[str, Any] | None:
        """Return the saved state, on the CPU, or None if there is none."""
        if not self._path or not self._path.exists():
            return None
        try:
            state: dict[str, Any] = torch.load(self._path, map_location="cpu", weights_only=True)
            version = state["format"]
        except Exception as error:  # torch's reader raises many kinds
            raise CacheError(
                f"{self._path} is damaged. Delete it to start that run over."
            ) from error
        check_format(self._path, version, CHECKPOINT_FORMAT)
        return state

    def save_if_due(self, get_state: Callable[[], dict[str, Any]]) -> None:
        """Save what `get_state` returns, if enough time has passed since the last save."""
        started_at = time.monotonic()
        if not self._path or started_at < self._next_save_at:
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with (
            atomic_write(self._path, self._path.with_suffix(".unfinished")) as unfinished,
            unfinished.open("wb") as file,
        ):
            try:
                torch.save({"format": CHECKPOINT_FORMAT, **get_state()}, file)
            except RuntimeError as error:  # torch hides a full disk's error behind its own
                raise error.__context__ or error from None
        now = time.monotonic()
        self._next_save_at = now + max(MIN_INTERVAL_S, WORK_PER_SAVE * (now - started_at))


class Trainer:
    """Trains a model by its recipe, alone or with the other processes that torchrun started."""

    def __init__(self, model: VideoClassifier, *, steps: int, class_count: int, seed: int) -> None:
        self._model = model.train()
        self._ddp: DistributedDataParallel | None = None
        self._steps = steps
        self._seed = seed
        self._guessing_loss = math.log(max(class_count, 3))
        self._optimiser = make_optimiser(model)
        self._scheduler = make_scheduler(self._optimiser, model.recipe, steps)
        # With no gradients this changes nothing. Without it, the scheduler warns when it is the
        # first to step: on resuming, and when the scaler skips a step.
        self._optimiser.step()
        self._scaler = torch.GradScaler(enabled=model.precision == "float16")
        self._history = History()
        # The last step's loss is read once the next is queued, so that a GPU never runs dry.
        self._unread_losses: list[Callable[[], float]] = []
        self._started_at = time.monotonic()

    def fit(
        self, batches: Batches, checkpoints: Checkpoints, reporter: Reporter, runs_left: int = 1
    ) -> History:
        """Train to the last step, from the checkpoint if there is one, and return the history.

        `runs_left` counts this training and those like it that follow, for the estimate of time.
        """
        batch_size = self._model.recipe.batch
        processes = distributed.world_size()
        if batch_size < 2 * processes:
            raise InputError(f"A batch of {batch_size} is too small for {processes} processes.")
        with wrap_out_of_memory(self._model.device), cudnn_benchmark():
            self._resume(checkpoints, reporter)
            self._run_steps(batches, checkpoints, reporter, runs_left)
        losses = self._history.losses
        last_tenth = losses[-math.ceil(len(losses) / 10) :]
        self._check_loss(fmean(last_tenth), _MAX_FINAL_LOSS_RATIO)
        self._optimiser.zero_grad()  # frees their memory for testing
        return self._history

    def _run_steps(
        self, batches: Batches, checkpoints: Checkpoints, reporter: Reporter, runs_left: int
    ) -> None:
        losses = self._history.losses
        steps = range(len(losses), self._steps)
        estimate = _TimeEstimate(len(steps), self._steps, runs_left, reporter)
        with reporter.bar("training", self._steps, steps.start) as advance:
            for step, (views, labels) in zip(steps, batches(steps.start), strict=True):
                self._unread_losses.append(read_later(self._step(step, views, labels)))
                self._record_losses(leave=1)
                if distributed.rank() == 0:
                    checkpoints.save_if_due(self._state)
                advance(f"loss {fmean(losses[-_STEPS_IN_SHOWN_LOSS:]):.2f}" if losses else "")
                estimate.count_step()
        self._record_losses(leave=0)

    def _record_losses(self, leave: int) -> None:
        """Read and check all but the latest `leave` losses. Every process stops at the same one."""
        while len(self._unread_losses) > leave:
            loss = self._unread_losses.pop(0)()
            self._history.losses.append(loss)
            self._check_loss(loss, _MAX_LOSS_RATIO)

    def _step(self, step: int, views: Tensor, labels: Tensor) -> Tensor:
        """Update the weights once, and return the mean loss of the whole batch."""
        if self._ddp is None and distributed.world_size() > 1:
            self._ddp = self._distribute(step, views, labels)
        loss = self._backward_within_memory(step, views, labels)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self._step_scheduler()
        distributed.all_reduce(loss)
        return loss

    def _step_scheduler(self) -> None:
        self._history.learning_rates.append(float(self._scheduler.get_last_lr()[0]))
        self._scheduler.step()

    def _backward_within_memory(self, step: int, views: Tensor, labels: Tensor) -> Tensor:
        """Call `_backward`, and halve the micro-batches for as long as they do not fit."""
        model = self._model
        samples, segments = views.shape[:2]
        rng = np.random.default_rng([self._seed, _DROPOUT_STREAM, step, distributed.rank()])
        dropout_seed = int(rng.integers(2**63))
        while True:
            torch.manual_seed(dropout_seed)
            try:
                return self._backward(views, labels)
            except torch.OutOfMemoryError:
                # A step that other processes share cannot be repeated by one alone.
                if self._ddp is not None or model.micro_batch_size <= segments:
                    raise
                model.micro_batch_size = min(model.micro_batch_size, samples * segments) // 2

    def _backward(self, views: Tensor, labels: Tensor) -> Tensor:
        """Set the gradients of the batch's mean loss, and return this process's part of it."""
        samples, segments = views.shape[:2]
        passes = min(math.ceil(samples * segments / self._model.micro_batch_size), samples)
        micro_batches = zip(views.tensor_split(passes), labels.tensor_split(passes), strict=True)
        module = self._model if self._ddp is None else self._ddp
        self._optimiser.zero_grad()
        total = torch.zeros((), device=self._model.device)
        for number, (inputs, targets) in enumerate(micro_batches, start=1):
            with nullcontext() if self._ddp is None or number == passes else self._ddp.no_sync():
                with safe_convolutions(self._model):
                    outputs = module(inputs.flatten(0, 1)).unflatten(0, (-1, segments))
                loss = self._model.loss_sum(outputs, targets) / self._model.recipe.batch
                # DDP averages over processes, but their shares, which may be uneven, must add up.
                self._scaler.scale(loss * distributed.world_size()).backward()
            total += loss.detach()
        return total

    def _distribute(self, step: int, views: Tensor, labels: Tensor) -> DistributedDataParallel:
        """Return the model wrapped for several processes, after a trial pass that changes nothing.

        The trial finds a micro-batch size that fits, and whether any parameter goes unused.
        """
        model = self._model
        trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
        saved_buffers = [buffer.clone() for buffer in model.buffers()]
        reserved = [torch.empty_like(p) for p in trainable * _SPARE_COPIES_OF_WEIGHTS]
        self._backward_within_memory(step, views, labels)
        del reserved
        has_unused = any(parameter.grad is None for parameter in trainable)
        self._optimiser.zero_grad()
        for buffer, saved in zip(model.buffers(), saved_buffers, strict=True):
            buffer.copy_(saved)
        return DistributedDataParallel(
            model,
            process_group=distributed.training_group(),
            find_unused_parameters=distributed.broadcast(has_unused),
        )

    def _state(self) -> dict[str, Any]:
        return {
            "stream": self._model.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "scaler": self._scaler.state_dict(),
            "losses": [*self._history.losses, *(read() for read in self._unread_losses)],
            "seconds": self._history.earlier_seconds + time.monotonic() - self._started_at,
        }

    def _resume(self, checkpoints: Checkpoints, reporter: Reporter) -> None:
        state = checkpoints.load()
        if state is None:
            return
        self._model.load_state_dict(state["stream"])
        # The groups' settings come from the recipe and this device, and their rates from replaying.
        groups = self._optimiser.state_dict()["param_groups"]
        self._optimiser.load_state_dict(state["optimiser"] | {"param_groups": groups})
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        self._history = History(losses=state["losses"], earlier_seconds=state["seconds"])
        for _ in state["losses"]:
            self._step_scheduler()
        self._check_loss(state["losses"][-1], _MAX_LOSS_RATIO)  # it was saved before its check
        reporter.note(f"Resuming from step {len(state['losses']):,}.")

    def _check_loss(self, loss: float, max_ratio: float) -> None:
        losses = self._history.losses
        if not math.isfinite(loss) or loss > max_ratio * max(self._guessing_loss, losses[0]):
            raise DivergedError(
                f"Training diverged: at step {len(losses):,} the loss is {loss:.3g}."
                f" Try a lower learning_rate with {option('settings')}."
            )


def seconds_per_step(model: VideoClassifier, views: Array, class_count: int) -> float:
    """Return the time of a step on a batch of one sample's views, of which it tries a part."""
    batch = model.recipe.batch
    tried = min(batch, max(model.micro_batch_size // len(views), 2), _MAX_TRIED_SAMPLES)
    samples = torch.from_numpy(np.stack([views] * tried)).to(model.device)
    labels = torch.zeros(tried, dtype=torch.long, device=model.device)
    trainer = Trainer(model, steps=_TRIAL_STEPS, class_count=class_count, seed=0)
    times = []
    with wrap_out_of_memory(model.device), cudnn_benchmark():
        for step in range(_TRIAL_STEPS):
            start = time.perf_counter()
            trainer._step(step, samples, labels).item()
            times.append(time.perf_counter() - start)
    return min(times) * batch / tried


def make_optimiser(model: VideoClassifier) -> Optimizer:
    """Return an optimiser with two parameter groups: the body's, then the head's."""
    recipe = model.recipe
    head = set(model.head_parameters())
    # Frozen parameters are included, as a checkpoint refers to parameters by position.
    groups = [
        {"params": [p for p in model.parameters() if p not in head], "lr": recipe.learning_rate},
        {
            "params": [p for p in model.parameters() if p in head],
            "lr": recipe.learning_rate * recipe.head_rate,
        },
    ]
    if recipe.optimiser == "sgd":
        return SGD(groups, momentum=_MOMENTUM, weight_decay=recipe.weight_decay)
    return AdamW(groups, weight_decay=recipe.weight_decay, fused=model.device.type != "mps")


def make_scheduler(optimiser: Optimizer, recipe: TrainingRecipe, steps: int) -> LRScheduler:
    """Return a scheduler that divides the rate by 10 at intervals, or else makes one cycle."""
    if recipe.decay_every:
        milestones = range(recipe.first_decay or recipe.decay_every, steps, recipe.decay_every)
        return MultiStepLR(optimiser, milestones, gamma=0.1)
    return LambdaLR(optimiser, partial(_one_cycle, steps=steps))


def _one_cycle(step: int, steps: int) -> float:
    """Return the factor of the peak rate: OneCycleLR's curve, read at the middle of each step.

    OneCycleLR itself reads it at the start, so it would change every saved network's recipe.
    """
    progress = (step + 0.5) / steps
    if progress < _WARMUP_SHARE:
        rise = (1 - math.cos(math.pi * progress / _WARMUP_SHARE)) / 2
        return _WARMUP_START_FACTOR + (1 - _WARMUP_START_FACTOR) * rise
    return (1 + math.cos(math.pi * (progress - _WARMUP_SHARE) / (1 - _WARMUP_SHARE))) / 2


def safe_convolutions(model: VideoClassifier) -> AbstractContextManager[object]:
    """Return a context in which 3D convolutions over short clips compute in float32.

    On a CPU in bfloat16, torch 2.14 reads memory that it never wrote for the weights' gradient of a
    convolution over fewer frames than its kernel has. The last stages of C3D and of R3D see two
    frames with a kernel of three.
    """
    has_3d = any(isinstance(layer, nn.Conv3d) for layer in model.modules())
    if has_3d and model.device.type == "cpu" and model.precision != "float32":
        return _ShortClipsInFloat32()
    return nullcontext()


class _ShortClipsInFloat32(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.conv3d and args[0].shape[_TIME_AXIS] < args[1].shape[_TIME_AXIS]:
            widened: list[Any] = [a.float() if isinstance(a, Tensor) else a for a in args]
            with torch.autocast("cpu", enabled=False):
                return func(*widened, **kwargs)
        return func(*args, **kwargs)


class _TimeEstimate:
    """Tells the user once how long the remaining steps will take."""

    def __init__(self, steps: int, steps_per_run: int, runs: int, reporter: Reporter) -> None:
        self._steps = steps
        self._later_steps = (runs - 1) * steps_per_run
        self._runs = runs
        self._reporter = reporter
        self._done = 0
        self._first_done_at = 0.0
        self._told = False

    def count_step(self) -> None:
        self._done += 1
        if self._done == 1:  # it is slow while the device warms up, so it is not timed
            self._first_done_at = time.monotonic()
            return
        seconds = time.monotonic() - self._first_done_at
        if seconds > _SECONDS_BEFORE_ESTIMATE and not self._told:
            per_step = seconds / (self._done - 1)
            left = per_step * (self._steps - self._done)
            note = f"Training will take about {duration_text(left)} more"
            if self._runs > 1:
                in_all = duration_text(left + per_step * self._later_steps)
                note += f", and about {in_all} for the {self._runs:,} that this row has left"
            self._reporter.note(f"{note}.")
            self._told = True
