"""This machine's cores and GPUs, and which of them a choice of device means."""

import ctypes
import os
import re
import sys

from actbench.errors import InputError
from actbench.parallel import distributed


def core_count() -> int:
    """Return how many cores this process may use, which under a scheduler is not all of them."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def check_device(choice: str) -> None:
    """Raise if the choice is not the name of a device. Whether it is present is not checked."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", choice):
        raise InputError(f"Unknown device {choice!r}. Choices: auto, cpu, cuda, cuda:N, mps.")


def _has_cuda_driver() -> bool:
    """Return whether NVIDIA's driver loads. Asking torch instead would cost seconds."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def devices(choice: str) -> list[str]:
    """Return the CUDA devices that `auto`, `cuda` (all) or `cuda:N` means, or else the CPU."""
    check_device(choice)
    if choice in ("cpu", "mps") or (choice == "auto" and not _has_cuda_driver()):
        return ["cpu"]
    import torch

    visible = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if choice == "auto":
        return visible if torch.cuda.is_available() else ["cpu"]
    chosen = [device for device in visible if choice in ("cuda", device)]
    if not chosen or not torch.cuda.is_available():
        raise InputError(f"Device {choice!r} is not available. Use the device 'cpu'.")
    return chosen


def network_device(choice: str) -> str:
    """Return the device for this process's network. Under torchrun, each has a GPU of its own."""
    alone = distributed.world_size() == 1
    if choice == "mps" and not alone:
        raise InputError("Processes of torchrun cannot share 'mps'. Run without torchrun.")
    if choice == "mps" or (choice == "auto" and sys.platform == "darwin" and alone):
        import torch

        if torch.backends.mps.is_available():
            return "mps"
        if choice == "mps":
            raise InputError("Device 'mps' is not available. Use the device 'cpu'.")
    chosen = devices(choice)
    if chosen == ["cpu"]:
        return "cpu"
    if distributed.local_rank() >= len(chosen):
        raise InputError(f"There are more processes here than GPUs ({', '.join(chosen)}).")
    return chosen[distributed.local_rank()]


def torch_devices(choice: str) -> list[str]:
    """Return the devices for a frozen network: every chosen CUDA GPU, or else MPS or the CPU."""
    first = network_device(choice)
    return devices(choice) if first.startswith("cuda") else [first]
