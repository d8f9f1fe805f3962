"""Helpers for torch: threads, precision, memory and copies on any device, and files of weights."""

import platform
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from actbench.errors import DownloadError, InputError, option

_FIRST_CUDA_WITH_BFLOAT16 = 8  # the compute capability of Ampere
_USABLE_SHARE_OF_MEMORY = 0.95  # the rest is for what CUDA's libraries allocate themselves


def limit_threads(cores: int) -> None:
    """Keep torch to that many threads. By itself it would not see a container's quota."""
    if torch.get_num_threads() > cores:
        torch.set_num_threads(cores)


def choose_precision(choice: str, device: str) -> str:
    """Return the name of the dtype to compute in. `auto` is the fastest that the device has."""
    if choice != "auto":
        return choice
    if device.startswith("cuda"):
        capability, _ = torch.cuda.get_device_capability(device)
        return "bfloat16" if capability >= _FIRST_CUDA_WITH_BFLOAT16 else "float16"
    if device == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return "bfloat16"
    return "float32"  # bfloat16 would be emulated, and slower


def autocast(precision: str, device: str | torch.device) -> AbstractContextManager[object]:
    """Return a context in which the device computes in that precision."""
    if precision == "float32":
        return nullcontext()
    return torch.autocast(torch.device(device).type, dtype=getattr(torch, precision))


def to_device(tensor: torch.Tensor, device: str | torch.device) -> torch.Tensor:
    """Return the tensor on the device. The caller may free the original at once.

    Only a copy to CUDA is asynchronous. On MPS, such a copy can read its source after that was
    freed, and silently give garbage (pytorch/pytorch#189690).
    """
    return tensor.to(device, non_blocking=torch.device(device).type == "cuda")


def _has_windows_driver() -> bool:
    """Return whether this is Windows or WSL."""
    return platform.system() == "Windows" or "microsoft" in platform.release().lower()


def can_pin(device: str) -> bool:
    """Return whether to pin memory for a device. WSL has little of that (microsoft/WSL#8447)."""
    return device.startswith("cuda") and not _has_windows_driver()


@cache
def _copy_stream(device: str) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def upload(tensor: Tensor, device: str) -> Tensor:
    """Return the tensor on the device. CUDA copies a pinned one while earlier work goes on."""
    if not device.startswith("cuda"):
        return to_device(tensor, device)
    with torch.cuda.stream(_copy_stream(device)):
        copy = to_device(tensor, device)
    computing = torch.cuda.current_stream(device)
    computing.wait_stream(_copy_stream(device))
    copy.record_stream(computing)  # or the next copy could take its memory while it is in use
    return copy


def read_later(scalar: Tensor) -> Callable[[], float]:
    """Return a function that gives the value. On CUDA, it waits for no work queued later."""
    if not scalar.is_cuda:
        return scalar.item
    copy = scalar.to("cpu", non_blocking=True)
    copied = torch.cuda.current_stream(scalar.device).record_event()

    def read() -> float:
        copied.synchronize()
        return copy.item()

    return read


@cache
def _callers_memory_fraction(device: str) -> float:
    return torch.cuda.get_per_process_memory_fraction(device)


def prevent_spilling(device: str) -> None:
    """Keep torch within a GPU's free memory, where the driver would not.

    Windows' driver spills into the host's memory instead of failing, so a batch that is too large
    would crawl and never be halved (microsoft/WSL#11050).
    """
    if device.startswith("cuda") and _has_windows_driver():
        free, total = torch.cuda.mem_get_info(device)
        usable = _USABLE_SHARE_OF_MEMORY * (free + torch.cuda.memory_reserved(device))
        fraction = min(usable / total, _callers_memory_fraction(device))
        torch.cuda.set_per_process_memory_fraction(fraction, device)


@contextmanager
def wrap_out_of_memory(device: str | torch.device) -> Iterator[None]:
    """Turn running out of a device's memory into an error with a remedy."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"{device} has too little free memory. Free some, use the device 'cpu', or train with a"
            f" smaller backbone or input_px in {option('settings')}."
        ) from error


@contextmanager
def cudnn_benchmark() -> Iterator[None]:
    """Let cuDNN time its algorithms and take the fastest, unless the caller wants equal bits."""
    cudnn = torch.backends.cudnn
    before = cudnn.benchmark
    if not cudnn.deterministic and not torch.are_deterministic_algorithms_enabled():
        cudnn.benchmark = True
    try:
        yield
    finally:
        cudnn.benchmark = before


def read_tensors(file: str | Path) -> dict[str, Tensor]:
    """Return the state dict in a safetensors or torch file, without DataParallel's prefix."""
    from safetensors.torch import load_file

    path = Path(file).expanduser()
    state: Any
    try:
        if path.suffix.lower() == ".safetensors":
            state = load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # the readers raise many kinds
        raise InputError(
            f"{file} is not weights in safetensors or as plain torch tensors"
            f" ({type(error).__name__})."
        ) from error
    if isinstance(state, dict):
        state = state.get("state_dict", state)  # as mmaction2 and Lightning save it
    if not isinstance(state, dict) or not all(isinstance(v, Tensor) for v in state.values()):
        raise InputError(f"{file} holds more than tensors by name. Save the model's state_dict().")
    if all(str(key).startswith("module.") for key in state):
        return {key.removeprefix("module."): value for key, value in state.items()}
    return state


def load_state(model: nn.Module, state: dict[str, Tensor], file: str | Path, name: str) -> None:
    """Give a model the weights that came from a file, which must fit it."""
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        cause = " ".join(str(error).split("\n")[1:]).strip()
        raise InputError(f"{file} is not the weights of {name}: {cause:.200}") from error


def load_weights(
    model: nn.Module,
    file: str | Path,
    name: str,
    ignored: str | None = None,
    new: str | None = None,
) -> None:
    """Give a model the weights in a file, which must fit it.

    The file's weights under the prefix `ignored` are left out. Those of the model under the prefix
    `new` keep their values.
    """
    state = read_tensors(file)
    if ignored:
        state = {key: value for key, value in state.items() if not key.startswith(ignored)}
    if new:
        state |= {key: value for key, value in model.state_dict().items() if key.startswith(new)}
    load_state(model, state, file, name)


def download_weights(weights: Any, name: str) -> dict[str, Tensor]:
    """Return the tensors of one of torchvision's named weights, which torch keeps on disk."""
    try:
        return dict(weights.get_state_dict(check_hash=True, weights_only=True))
    except Exception as error:  # urllib and torch's reader raise many kinds
        raise DownloadError(
            f"Cannot get the weights of {name} from {weights.url} ({error!s:.200})."
            " Offline, give a copy of that file as `weights`."
        ) from error
