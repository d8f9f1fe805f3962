"""The processes that torchrun starts. Rank 0 runs the command, and the others help it train."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

_TIMEOUT = timedelta(days=7)  # the others wait while rank 0 fills the cache
_TRAINING_TIMEOUT = timedelta(minutes=30)  # within a training, they keep in step
_group_numbers = itertools.count()
_training_group: Any = None


def world_size() -> int:
    """Return the number of processes that torchrun started, or 1 without it."""
    # WORLD_SIZE alone is also set by schedulers, for jobs that are independent.
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def rank() -> int:
    """Return this process's number among all of them, from 0."""
    return int(os.environ["RANK"]) if world_size() > 1 else 0


def local_rank() -> int:
    """Return this process's number among those on its machine, from 0."""
    return int(os.environ["LOCAL_RANK"]) if world_size() > 1 else 0


@cache
def _store() -> Any:
    """Return the store in which the processes leave their addresses for each other."""
    from torch.distributed.rendezvous import rendezvous

    store, _, _ = next(rendezvous("env://", timeout=_TIMEOUT))
    return store


@contextmanager
def process_group(device: str) -> Iterator[None]:
    """Join the other processes for the length of the block. If any fails, torchrun ends the rest.

    At the end rank 0 broadcasts None, which tells the others that there is no more to train.
    """
    global _training_group
    if world_size() == 1:
        yield
        return
    # Imported later, as the optimisers do, it would keep the group in its default arguments.
    # Gloo's threads would then outlive the group, and could abort Python as it exits.
    import torch.distributed.nn

    backend = "gloo"
    if device.startswith("cuda"):
        torch.cuda.set_device(device)
        backend = "nccl" if torch.distributed.is_nccl_available() else "gloo"  # not on Windows
    # Without a prefix of its own, a script's second group would read the first one's addresses.
    prefix = f"actbench/{next(_group_numbers)}"
    store = torch.distributed.PrefixStore(prefix, _store())  # type: ignore[attr-defined]
    torch.distributed.init_process_group(
        "gloo", store=store, rank=rank(), world_size=world_size(), timeout=_TIMEOUT
    )
    _training_group = torch.distributed.new_group(backend=backend, timeout=_TRAINING_TIMEOUT)
    yield
    if rank() == 0:
        broadcast(None)
    _training_group = None
    torch.distributed.destroy_process_group()


def training_group() -> Any:
    """Return the group for gradients and losses, which gives up on a stuck process much sooner."""
    return _training_group


def broadcast(message: Any) -> Any:
    """Return rank 0's message, in every process."""
    if world_size() == 1:
        return message
    import torch

    holder = [message]
    torch.distributed.broadcast_object_list(holder, src=0, device=torch.device("cpu"))
    return holder[0]


def all_reduce(tensor: "torch.Tensor") -> None:
    """Replace the tensor with its sum over all processes."""
    if world_size() > 1:
        import torch

        torch.distributed.all_reduce(tensor, group=_training_group)
