"""What the other processes do under torchrun, while rank 0 runs the command."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import cloudpickle

from actbench._utils.progress import Reporter
from actbench.datasets.dataset import Dataset
from actbench.errors import DivergedError
from actbench.experiment.model import Model
from actbench.experiment.variants import Variant
from actbench.methods.base import Context
from actbench.parallel import distributed
from actbench.parallel.devices import network_device
from actbench.protocols.base import EvalSplit

T = TypeVar("T")


def invite_workers(
    variant: Variant, dataset: Dataset, ids: Sequence[str], context: Context, split: EvalSplit
) -> None:
    """Have every other process call `Model.fit` with these arguments."""
    if distributed.world_size() > 1:
        quiet = replace(context, reporter=Reporter())
        distributed.broadcast(cloudpickle.dumps((variant, dataset, ids, quiet, split)))


def as_rank_0(work: Callable[[], T], device: str) -> T | None:
    """Return what `work` gives. Under torchrun, the other processes join its trainings instead."""
    if distributed.world_size() == 1:
        return work()
    with distributed.process_group(network_device(device)):
        if distributed.rank() == 0:
            return work()
        while message := distributed.broadcast(None):
            with suppress(DivergedError):  # rank 0 has the same loss, and reports it
                Model.fit(*cloudpickle.loads(message))
    return None
