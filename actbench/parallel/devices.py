"""This machine's cores and GPUs, and which of them a choice of device means."""

import ctypes
import os
import platform
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache

from actbench._utils.progress import Reporter
from actbench.errors import DeviceError, InputError
from actbench.parallel import distributed

_SILENT = Reporter()


def core_count() -> int:
    """Return how many cores this process may use, within its affinity and a container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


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


@cache
def _note_once(reporter: Reporter, message: str) -> None:
    reporter.note(message)


def _working(candidates: Iterable[str], choice: str, reporter: Reporter) -> Iterator[str]:
    """Yield the GPUs on which a small computation succeeds. Only `auto` goes on without any."""
    from actbench.parallel.gpu_trial import gpu_fault

    for device in candidates:
        fault = gpu_fault(device)
        if fault is None:
            yield device
        elif choice == "auto":
            _note_once(reporter, f"Going on without {device}. {fault}")
        else:
            raise DeviceError(
                f"Device {device!r} is not available. {fault} Or use the device 'cpu'."
            )


def candidate_gpus(choice: str) -> list[str]:
    """Return the GPUs that a choice names, whether they work or not."""
    check_device(choice)
    if choice == "auto" and sys.platform == "darwin":
        return ["mps"] if platform.machine() == "arm64" else []
    if choice == "cpu" or (choice == "auto" and not _has_cuda_driver()):
        return []
    if choice not in ("auto", "cuda"):
        return [choice]
    import torch

    if choice == "auto" and os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return []
    return [f"cuda:{index}" for index in range(max(torch.cuda.device_count(), 1))]


def devices(choice: str, reporter: Reporter = _SILENT) -> list[str]:
    """Return the working CUDA GPUs that `auto`, `cuda` (all) or `cuda:N` means, or else the CPU."""
    cuda = [device for device in candidate_gpus(choice) if device != "mps"]
    if not cuda:
        return ["cpu"]
    return list(_working(cuda, choice, reporter)) or ["cpu"]


def network_device(choice: str, reporter: Reporter = _SILENT) -> str:
    """Return the device for this process's network. Under torchrun, each has a GPU of its own."""
    from actbench._utils.torch_utils import limit_threads

    limit_threads(core_count())
    candidates = candidate_gpus(choice)
    if distributed.world_size() == 1:
        return next(_working(candidates, choice, reporter), "cpu")
    if choice == "mps":
        raise InputError("Processes of torchrun cannot share 'mps'. Run without torchrun.")
    if candidates in ([], ["mps"]):
        return "cpu"
    if distributed.local_rank() >= len(candidates):
        raise InputError(
            f"There are more processes here than GPUs ({', '.join(candidates)})."
            " Start fewer, or use the device 'cpu'."
        )
    # One process cannot go on without its GPU while the others use theirs.
    return next(_working([candidates[distributed.local_rank()]], "cuda", reporter))


def torch_devices(choice: str, reporter: Reporter = _SILENT) -> list[str]:
    """Return the devices for a frozen network: every chosen CUDA GPU, or else MPS or the CPU."""
    first = network_device(choice, reporter)
    return devices(choice, reporter) if first.startswith("cuda") else [first]
