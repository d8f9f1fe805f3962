"""What the other processes do under torchrun, while rank 0 runs the command."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from actbench._utils.progress import Reporter
from actbench.datasets.dataset import open_dataset
from actbench.errors import DivergedError
from actbench.experiment.model import Model
from actbench.experiment.variants import Variant
from actbench.methods.base import Context
from actbench.parallel import distributed


@dataclass(frozen=True)
class Fitting:
    """What a helper needs to train alongside rank 0."""

    home: Path
    dataset: str
    preset: str
    classes: Sequence[str]
    variant: Variant
    ids: Sequence[str]
    padded_frames: Sequence[int]
    seed: int
    checkpoint: Path


def help_train(device: str) -> None:
    while fitting := distributed.broadcast(None):
        dataset = open_dataset(fitting.dataset, fitting.home, fitting.preset).only(fitting.classes)
        context = Context(fitting.seed, device, Reporter(), fitting.checkpoint)
        with suppress(DivergedError):  # rank 0 has the same loss, and reports it
            Model.fit(fitting.variant, dataset, fitting.ids, context, fitting.padded_frames)
