"""Helpers for torch: threads, precision, memory and copies on any device, and files of weights."""

import pickle
import platform
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from actbench.errors import DownloadError, InputError, abbreviate, option, quote

_FIRST_CUDA_WITH_BFLOAT16 = 8  # the compute capability of Ampere
_USABLE_SHARE_OF_MEMORY = 0.95  # the rest is for what CUDA's libraries allocate themselves
# Where training scripts put the model, beside the optimiser and their own arguments.
_STATE_KEYS = ("state_dict", "model", "module", "model_state_dict", "model_state")
_BESIDE_TENSORS = re.compile(
    r"argparse\.Namespace|types\.SimpleNamespace|numpy\..+|pathlib\..*Path"
)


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


@torch.no_grad()
def count_flops(function: Callable[..., object], *arguments: object) -> int | None:
    """Return the operations of a call by torch's counter, or None if that cannot follow it."""
    from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

    def attention(query: Any, key: Any, value: Any, *rest: object, **options: object) -> Any:
        return sdpa_flop_count(query, key, value)

    # The counter knows neither the CPU's attention nor the fused path of torch's own transformer.
    formulas = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention}
    was_fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
            function(*arguments)
    except Exception:  # its hooks fail on some models, which run well without them
        return None
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fused)
    return int(counter.get_total_flops())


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


class _Skipped:
    """Stands in for an object that a checkpoint holds beside its tensors, and does nothing."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def _read_checkpoint(path: Path) -> Any:
    """Return what a torch file holds. No code runs, and the usual settings in it are skipped."""
    with suppress(pickle.UnpicklingError):
        return torch.load(path, map_location="cpu", weights_only=True)
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    skipped = [(_Skipped, name) for name in names if _BESIDE_TENSORS.fullmatch(name)]
    with torch.serialization.safe_globals([*skipped]):
        return torch.load(path, map_location="cpu", weights_only=True)


def _is_state_dict(value: object) -> bool:
    is_filled = isinstance(value, dict) and bool(value)
    return is_filled and all(isinstance(item, Tensor) for item in value.values())  # type: ignore[attr-defined]


def _conversion(path: Path, part: str) -> str:
    """Return the command that saves a part of a checkpoint as plain weights."""
    load = f"torch.load({str(path)!r}, map_location='cpu', weights_only=False)"
    plain = str(path.with_name(f"{path.stem}-weights.pt"))
    return f"python -c {quote(f'import torch; c = {load}; torch.save({part}, {plain!r})')}"


def read_tensors(file: str | Path, first: Sequence[str] = ()) -> dict[str, Tensor]:
    """Return the state dict in a safetensors file, a torch file or a training's checkpoint.

    Args:
        first: The keys of a checkpoint to look under before the usual ones.
    """
    from safetensors.torch import load_file

    path = Path(file).expanduser()
    try:
        state = load_file(path) if path.suffix.lower() == ".safetensors" else _read_checkpoint(path)
    except Exception as error:  # the readers raise many kinds
        if not isinstance(error, pickle.UnpicklingError):
            raise InputError(
                f"{file} is not weights in safetensors or as plain torch tensors"
                f" ({type(error).__name__})."
            ) from error
        part = f"next((c[k] for k in {_STATE_KEYS} if k in c), c)"
        part = f"c.state_dict() if isinstance(c, torch.nn.Module) else {part}"
        raise InputError(
            f"{file} is not weights in safetensors or as plain torch tensors: it holds objects"
            " whose loading could run code. If you trust it, take its weights out with:\n"
            + _conversion(path, part)
        ) from error
    if isinstance(state, dict) and not _is_state_dict(state):
        keys = [key for key in state if _is_state_dict(state[key])]
        keys = [key for key in (*first, *_STATE_KEYS) if key in keys][:1] or keys
        if len(keys) > 1:
            raise InputError(
                f"{file} has weights under {abbreviate(map(repr, keys))}. If you trust it, take"
                f" one out as in:\n{_conversion(path, f'c[{keys[0]!r}]')}"
            )
        state = state[keys[0]] if keys else None
    if not _is_state_dict(state):
        raise InputError(f"{file} holds more than tensors by name. Save the model's state_dict().")
    for prefix in ("module.", "_orig_mod."):  # of DataParallel and of torch.compile
        if all(str(key).startswith(prefix) for key in state):
            state = {key.removeprefix(prefix): value for key, value in state.items()}
    return dict(state)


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
