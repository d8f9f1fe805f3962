"""A small real computation on a GPU, and the remedy if it fails."""

import warnings
from functools import cache

import torch

_INSTALL = "from https://pytorch.org/get-started/previous-versions"


def _compute(device: str) -> torch.Tensor:
    """Return the result of a convolution and a matrix product, which need cuDNN and cuBLAS."""
    generator = torch.Generator().manual_seed(0)
    images = torch.rand(2, 3, 16, 16, generator=generator).to(device)
    filters = torch.rand(4, 3, 3, 3, generator=generator).to(device)
    maps = torch.nn.functional.conv2d(images, filters).flatten(1)
    return (maps @ maps.T).cpu()


def remedy(device: str, error: str) -> str:
    """Return what to do about a GPU, given torch's complaint."""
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
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they say what the error says, at length
            torch.ones(1, device=device).add_(1)  # torch's own kernel fails with the clearest words
            found = _compute(device)
    except Exception as error:  # torch raises many kinds, down to AssertionError
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        return f"{cause:.200}. {remedy(device, str(error))}"
    if not torch.allclose(found, _compute("cpu"), rtol=0.02):
        return "It gives a wrong result for a small convolution. Check its driver and its health."
    return None
