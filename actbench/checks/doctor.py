"""The checks of `actbench doctor`. Each imports what it tries, so that it can report a failure."""

import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

from rich.filesize import decimal

from actbench._version import __version__
from actbench.errors import ActbenchError, DeviceError
from actbench.parallel.devices import candidate_gpus, core_count
from actbench.workspace import Workspace

_PACKAGES = ("torch", "triton", "numba", "numpy", "av", "zarr", "timm", "transformers")
_CODECS = ("h264", "hevc", "vp9", "av1", "mpeg4", "mjpeg")
_REINSTALL = "Install actbench again, in a new virtual environment."


@dataclass(frozen=True)
class Finding:
    """What one check found. If it failed, the text ends with the remedy."""

    subject: str
    text: str
    failed: bool = False


def _versions() -> str:
    found = (f"{n} {each.version}" for n in _PACKAGES for each in metadata.distributions(name=n))
    python = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    return ", ".join([f"actbench {__version__}", python, *dict.fromkeys(found)])


def _opencv() -> str:
    from actbench._utils.opencv import cv2

    return f"version {cv2.__version__}"


def _decoders() -> str:
    import av
    import numpy as np

    from actbench.video.decoder import read_frames
    from actbench.video.writing import encode_mp4

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trial.mp4")
        encode_mp4(str(path), np.full((3, 32, 32, 3), 200, np.uint8))
        frames = read_frames(path)
    if frames.shape != (3, 32, 32, 3) or abs(frames.mean() - 200) > 5:
        raise ActbenchError(f"A video that was just written is misread. {_REINSTALL}")
    codecs = ", ".join(name for name in _CODECS if name in av.codecs_available)
    return f"FFmpeg {av.ffmpeg_version_info} reads an H.264 video. It has {codecs}"


def _archives() -> str:
    from actbench.datasets.download.rar import check_unpacker

    try:
        check_unpacker("HMDB51")
    except ActbenchError as error:  # only one dataset needs it, and its files can be given
        return f"zip and tar. {error}"
    return "zip, tar and RAR"


def _disk(workspace: Workspace) -> str:
    folder = next(each for each in (workspace.root, *workspace.root.parents) if each.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ActbenchError(
            f"Cannot write in {folder} ({error.strerror}). Choose another folder with --home."
        ) from error
    return f"{decimal(shutil.disk_usage(folder).free)} free for {workspace.root}"


def _processor() -> str:
    from actbench._utils.simd import LANES

    return f"{core_count()} usable cores, with vectors of {LANES} floats"


def _gpu(device: str) -> str:
    import torch

    from actbench.parallel.devices import gpu_fault

    if fault := gpu_fault(device):
        raise DeviceError(fault)
    if device == "mps":
        return "Apple's GPU"
    free, total = torch.cuda.mem_get_info(device)
    return f"{torch.cuda.get_device_name(device)}, with {decimal(free)} of {decimal(total)} free"


def _flow(device: str) -> str:
    from actbench.checks.trials import flow_rate, pattern_video

    frames = pattern_video(17 if device == "cpu" else 1025, 256, 340)
    return f"{flow_rate(device, frames):,.0f} pairs a second, on a generated pattern at 340x256"


def _training(device: str) -> str:
    from actbench.checks.trials import train_briefly
    from actbench.nn.recipe import FlowRecipe

    trial = train_briefly(device, FlowRecipe(pretrained=False, epochs=0, steps=3))
    rate = f"{trial.samples_per_second:,.0f} samples a second"
    return f"{rate} with the recipe small, in {trial.precision}"


def _tried(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, check())
    except ActbenchError as error:
        return Finding(subject, str(error), failed=True)
    except Exception as error:  # a broken package can raise anything
        return Finding(subject, f"{type(error).__name__}: {error}. {_REINSTALL}", failed=True)


def _device_findings(choice: str) -> Iterator[Finding]:
    yield _tried("CPU", _processor)
    yield _tried("Flow on cpu", partial(_flow, "cpu"))
    yield _tried("Training on cpu", partial(_training, "cpu"))
    try:
        gpus = candidate_gpus(choice)
    except ImportError:  # of torch, which the training has reported
        return
    if not gpus and choice == "auto":
        yield Finding("GPU", "none was found, and none is needed")
    for device in gpus:
        finding = _tried(f"GPU {device}", partial(_gpu, device))
        yield finding
        if not finding.failed:
            if device != "mps":  # there, flow is solved on the CPU
                yield _tried(f"Flow on {device}", partial(_flow, device))
            yield _tried(f"Training on {device}", partial(_training, device))


def examine(workspace: Workspace, device: str = "auto") -> Iterator[Finding]:
    """Yield each check's finding as soon as it is known."""
    yield _tried("Versions", _versions)
    yield _tried("OpenCV", _opencv)
    yield _tried("Decoders", _decoders)
    yield _tried("Archives", _archives)
    yield _tried("Disk", partial(_disk, workspace))
    yield from _device_findings(device)
