"""This machine's cores and GPUs, which of them a choice of device means, and whether they work."""

import ctypes
import os
import platform
import re
import sys
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from actbench._utils.progress import Reporter, pluralise
from actbench.errors import DeviceError, InputError
from actbench.parallel import distributed

if TYPE_CHECKING:
    import torch

_SILENT = Reporter()
_device_locks: dict[str, threading.Lock] = {}
_INSTALL = "from https://pytorch.org/get-started/previous-versions"


def core_count() -> int:
    """Return how many cores this process may use, within its affinity and a container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


class ThreadClock(threading.local):
    """The seconds that a thread has waited for others, and has had a device to itself."""

    waited = 0.0
    alone = 0.0

    @contextmanager
    def waiting(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.waited += time.perf_counter() - start

    def machine_seconds(self, workers: int) -> float:
        """Return a clock of the thread's share of the machine, if that many work side by side."""
        return self.alone + (time.perf_counter() - self.waited - self.alone) / workers


THREAD_CLOCK = ThreadClock()


@contextmanager
def device_lock(device: str) -> Iterator[None]:
    """Have a device alone while a model runs on it.

    On the CPU one call uses every core, and MPS aborts when two threads use it (pytorch#197805).
    """
    start = time.perf_counter()
    with _device_locks.setdefault(device, threading.Lock()):
        acquired = time.perf_counter()
        THREAD_CLOCK.waited += acquired - start
        yield
        THREAD_CLOCK.alone += time.perf_counter() - acquired


@cache
def device_name(device: str) -> str:
    """Return the hardware behind a device, such as `NVIDIA H100` or `AMD EPYC (cpu, 8 cores)`."""
    if device.startswith("cuda"):
        import torch

        return torch.cuda.get_device_name(device)
    if device != "cpu":
        return "Apple GPU" if device == "mps" else device
    described = Path("/proc/cpuinfo")
    found = described.exists() and re.search(r"model name\s*: (.+)", described.read_text())
    name = found[1] if found else platform.processor() or platform.machine()
    return f"{name} (cpu, {pluralise(core_count(), 'core')})"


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
    for device in candidates:
        fault = gpu_fault(device)
        if fault is None:
            from actbench._utils.torch_utils import prevent_spilling

            prevent_spilling(device)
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


def _trial_computation(device: str) -> "torch.Tensor":
    """Return the result of a convolution and a matrix product, which need cuDNN and cuBLAS."""
    import torch

    generator = torch.Generator().manual_seed(0)
    images = torch.rand(2, 3, 16, 16, generator=generator).to(device)
    filters = torch.rand(4, 3, 3, 3, generator=generator).to(device)
    maps = torch.nn.functional.conv2d(images, filters).flatten(1)
    return (maps @ maps.T).cpu()


def gpu_remedy(device: str, error: str) -> str:
    """Return what to do about a GPU, given torch's complaint."""
    import torch

    if device == "mps":
        return "It needs Apple silicon, and a macOS that this torch supports."
    if torch.version.cuda is None:
        return f"This torch was built without CUDA. Install a build with it, {_INSTALL}."
    built = f"This torch was built for CUDA {torch.version.cuda}"
    for words, advice in (
        ("out of memory", "Its memory is full. `nvidia-smi` shows what holds it."),
        ("no nvidia driver", "Install NVIDIA's driver, or in Docker give --gpus all."),
        (
            "driver",
            f"{built}. Update the driver, or install a build for an older CUDA, {_INSTALL}.",
        ),
        ("kernel image", f"{built}, and for newer GPUs. Install its CUDA 12.6 build, {_INSTALL}."),
        ("device ordinal", f"There are {torch.cuda.device_count()} GPUs, counted from 0."),
    ):
        if words in error.lower():
            return advice
    return "Check `nvidia-smi`, and that this torch supports the GPU."


@cache
def gpu_fault(device: str) -> str | None:
    """Return why a GPU cannot be used and what to do, or None if it gives the CPU's result."""
    import torch

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they say what the error says, at length
            torch.ones(1, device=device).add_(1)  # torch's own kernel fails with the clearest words
            found = _trial_computation(device)
    except Exception as error:  # torch raises many kinds, down to AssertionError
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        return f"{cause:.200}. {gpu_remedy(device, str(error))}"
    if not torch.allclose(found, _trial_computation("cpu"), rtol=0.02):
        return "It gives a wrong result for a small convolution. Check its driver and its health."
    return None
