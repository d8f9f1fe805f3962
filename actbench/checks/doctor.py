"""The checks of `doctor`: small real jobs on generated pictures, with no file and no network.

Each imports what it tries, so that it can report a package that does not load.
"""

import platform
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from rich.filesize import decimal

from actbench._utils.arrays import Bytes
from actbench._utils.progress import Reporter
from actbench._version import __version__
from actbench.errors import ActbenchError, DeviceError, option
from actbench.parallel.devices import candidate_gpus, core_count, gpu_fault
from actbench.workspace import Workspace

if TYPE_CHECKING:
    from actbench.nn.recipe import FlowRecipe

_CLASSES = 2
_PACKAGES = ("torch", "triton", "numba", "numpy", "av", "zarr", "timm", "transformers")
_CODECS = ("h264", "hevc", "vp9", "av1", "mpeg4", "mjpeg")
_REINSTALL = "Install actbench again, in a new virtual environment."


@dataclass(frozen=True)
class CheckResult:
    """What one check found.

    Attributes:
        subject: What was checked, such as `Decoders` or `Flow on cpu`.
        text: The outcome. If it failed, this ends with the remedy.
        failed: Whether it failed.
    """

    subject: str
    text: str
    failed: bool = False

    def __str__(self) -> str:
        return f"{'FAILED' if self.failed else 'ok':<7}{self.subject}: {self.text}"


def run_checks(workspace: Workspace, choice: str) -> Iterator[CheckResult]:
    """Yield each check's result as soon as it is known. `choice` names the GPUs to try."""
    yield _run_check("Versions", _versions)
    yield _run_check("OpenCV", _opencv)
    yield _run_check("Decoders", _decoders)
    yield _run_check("Archives", _archives)
    yield _run_check("Disk", partial(_disk, workspace))
    yield _run_check("CPU", _processor)
    yield _run_check("Flow on cpu", partial(_flow, "cpu"))
    yield _run_check("Training on cpu", partial(_training, "cpu"))
    try:
        gpus = candidate_gpus(choice)
    except ImportError:  # of torch, which the training has reported
        return
    if not gpus and choice == "auto":
        yield CheckResult("GPU", "none was found, and none is needed")
    for device in gpus:
        result = _run_check(f"GPU {device}", partial(_gpu, device))
        yield result
        if not result.failed:
            if device != "mps":  # there, flow is solved on the CPU
                yield _run_check(f"Flow on {device}", partial(_flow, device))
            yield _run_check(f"Training on {device}", partial(_training, device))


def _run_check(subject: str, check: Callable[[], str]) -> CheckResult:
    try:
        return CheckResult(subject, check())
    except ActbenchError as error:
        return CheckResult(subject, str(error), failed=True)
    except Exception as error:  # a broken package can raise anything
        return CheckResult(subject, f"{type(error).__name__}: {error}. {_REINSTALL}", failed=True)


def _versions() -> str:
    found = (
        f"{name} {package.version}"
        for name in _PACKAGES
        for package in metadata.distributions(name=name)
    )
    python = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    return ", ".join([f"actbench {__version__}", python, *dict.fromkeys(found)])


def _opencv() -> str:
    from actbench._utils.opencv import cv2

    return f"version {cv2.__version__}"


def _decoders() -> str:
    import av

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
    from actbench.datasets.download.archives import check_unpacker

    try:
        check_unpacker("HMDB51")
    except ActbenchError as error:  # only one dataset needs it, and its files can be given
        return f"zip and tar. {error}"
    return "zip, tar and RAR"


def _disk(workspace: Workspace) -> str:
    folder = next(path for path in (workspace.root, *workspace.root.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ActbenchError(
            f"Cannot write in {folder} ({error.strerror})."
            f" Choose another folder with {option('home')}."
        ) from error
    return f"{decimal(shutil.disk_usage(folder).free)} free for {workspace.root}"


def _processor() -> str:
    from actbench._utils.simd import LANES

    return f"{core_count()} usable cores, with vectors of {LANES} floats"


def _gpu(device: str) -> str:
    import torch

    if fault := gpu_fault(device):
        raise DeviceError(fault)
    if device == "mps":
        return "Apple's GPU"
    free, total = torch.cuda.mem_get_info(device)
    return f"{torch.cuda.get_device_name(device)}, with {decimal(free)} of {decimal(total)} free"


def _flow(device: str) -> str:
    frames = pattern_video(17 if device == "cpu" else 1025, 256, 340)
    return f"{flow_rate(device, frames):,.0f} pairs a second, on a generated pattern at 340x256"


def _training(device: str) -> str:
    from actbench.nn.recipe import FlowRecipe

    trial = train_briefly(device, FlowRecipe(pretrained=False, epochs=0, steps=3))
    rate = f"{trial.samples_per_second:,.0f} samples a second"
    return f"{rate} with the recipe small, in {trial.precision}"


@dataclass(frozen=True)
class TrainingTrial:
    """How a short training went."""

    precision: str
    losses: list[float]
    samples_per_second: float


def pattern_video(frames: int, height: int, width: int) -> Bytes:
    """Return grey frames of a texture that moves to and fro."""
    from actbench.flow.gpu.check import moving_pattern

    return moving_pattern(height, width).take(np.resize([0, 1, 2, 1], frames), axis=0)


def flow_rate(device: str, frames: Bytes, preset: str = "tvl1") -> float:
    """Return the pairs a second that a device solves, once it has compiled its kernels."""
    from actbench.flow.compute import optical_flow

    optical_flow(frames[:3], preset, device)
    start = time.perf_counter()
    flows = optical_flow(frames, preset, device)
    return len(flows) / (time.perf_counter() - start)


def train_briefly(device: str, recipe: "FlowRecipe") -> TrainingTrial:
    """Train for the recipe's steps to tell noise that moves left from noise that moves right."""
    import torch

    from actbench.nn.backbone import make_backbone
    from actbench.nn.network import StackedFrameClassifier
    from actbench.nn.trainer import Checkpoints, Trainer

    torch.manual_seed(0)
    channels = 2 * recipe.flows
    backbone = make_backbone(recipe, channels, _CLASSES)
    model = StackedFrameClassifier(backbone, recipe, channels, device)
    model.set_normalisation(np.full(2, 128.0), np.full(2, 32.0))
    shape = (recipe.batch, 1, recipe.flows, 2, recipe.input_px, recipe.input_px)
    labels = torch.arange(recipe.batch) % _CLASSES
    views = torch.randint(80, 144, shape, dtype=torch.uint8)
    views[labels == 1, :, :, 0] += 32
    started_at = []

    def batches(first_step: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for _ in range(first_step, recipe.steps):
            started_at.append(time.perf_counter())
            yield views.to(device), labels.to(device)

    trainer = Trainer(model, steps=recipe.steps, class_count=_CLASSES, seed=0)
    history = trainer.fit(batches, Checkpoints(None), Reporter())
    # The first step is slow while the device warms up.
    seconds = time.perf_counter() - started_at[1]
    return TrainingTrial(
        model.precision, history.losses, (recipe.steps - 1) * recipe.batch / seconds
    )
