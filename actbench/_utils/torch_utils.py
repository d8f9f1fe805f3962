"""Helpers for torch: threads, precision and copies on any device, and files of weights."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from actbench.errors import DownloadError, InputError

_FIRST_CUDA_WITH_BFLOAT16 = 8  # the compute capability of Ampere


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
