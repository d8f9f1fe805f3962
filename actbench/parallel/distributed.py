"""The processes that torchrun starts. Rank 0 runs the command, and the others help it train."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

_PATIENCE = timedelta(days=7)  # helpers wait while rank 0 fills the cache


def world_size() -> int:
    """WORLD_SIZE alone is also set by schedulers, for jobs that are no team."""
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def rank() -> int:
    return int(os.environ["RANK"]) if world_size() > 1 else 0


def local_rank() -> int:
    return int(os.environ["LOCAL_RANK"]) if world_size() > 1 else 0


@contextmanager
def process_group(device: str) -> Iterator[None]:
    """If any process fails, torchrun ends the others."""
    if world_size() == 1:
        yield
        return
    import torch

    if on_gpu := device.startswith("cuda"):
        torch.cuda.set_device(device)
    torch.distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=_PATIENCE
    )
    yield
    if rank() == 0:
        broadcast(None)
    torch.distributed.destroy_process_group()


def broadcast(message: Any) -> Any:
    """Every process gets rank 0's message."""
    if world_size() == 1:
        return message
    import torch

    holder = [message]
    torch.distributed.broadcast_object_list(holder, 0, device=torch.device("cpu"))
    return holder[0]


def all_reduce(tensors: Sequence["torch.Tensor"]) -> None:
    """Replace each tensor with its sum over all processes."""
    if world_size() > 1:
        import torch

        flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
        torch.distributed.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape))
