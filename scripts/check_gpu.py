"""Checks and times actbench on a GPU, with generated videos, random weights and no network.

    python scripts/check_gpu.py [cuda:N]
    python scripts/check_gpu.py cpu    # the same steps, tiny, with the kernel in an interpreter

Run it in a checkout. With only torch, Triton, numba, timm, transformers and OpenCV it checks the
parts, and with actbench's other dependencies the commands too. It says what it skips, and why.
The exit status is 1 if any check fails.
"""

import gc
import importlib.util
import os
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path
from string import ascii_lowercase
from typing import TYPE_CHECKING, NoReturn
from unittest.mock import MagicMock, patch

import numpy as np

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset

ROOT = Path(__file__).resolve().parents[1]
DEVICE = sys.argv[1] if len(sys.argv) > 1 else "cuda:0"
ON_GPU = DEVICE != "cpu"
ON_CUDA = DEVICE.startswith("cuda")
MIN_COSINE = 0.99
MAX_CACHED_DISTANCE_PX = 0.05  # the GPU's 0.02 px, and the cache's rounding
MAX_RAFT_SHARE = 0.05
MAX_SCORE_GAP = 0.1  # between probabilities, of which some are computed in bfloat16
LITTLE_MEMORY_BYTES = 6e9
TORCHRUN_TIMEOUT_S = 600

# The modules that are checked import these for settings, paths and the count of cores.
STAND_INS = ("pydantic", "platformdirs", "joblib")
FOR_COMMANDS = ("av", "cloudpickle", "google_crc32c", "pandas", "pcodec", "sklearn", "zarr")

Checks = dict[str, Callable[[], str]]


class SkippedError(Exception):
    """A check cannot run here. The message is the cause."""


def require(condition: bool, text: str) -> str:
    if not condition:
        raise AssertionError(text)
    return text


def device_works() -> str:
    import torch

    from actbench.parallel.devices import gpu_fault

    fault = gpu_fault(DEVICE)
    name = torch.cuda.get_device_name(DEVICE) if ON_CUDA and not fault else DEVICE
    return require(fault is None, fault or f"{name}, with torch {torch.__version__}")


def needs_the_kernel() -> None:
    if DEVICE == "mps" or not importlib.util.find_spec("triton"):
        raise SkippedError("the flow kernel needs Triton, and does not run on mps")


def flow_matches_the_cpu(name: str) -> str:
    needs_the_kernel()
    from actbench.checks.doctor import pattern_video
    from actbench.flow.cpu.solver import CpuSolver
    from actbench.flow.gpu.check import MAX_DISTANCE_PX
    from actbench.flow.gpu.solver import GpuSolver
    from actbench.flow.presets import PRESETS, TVL1

    preset = PRESETS[name]
    assert isinstance(preset, TVL1)
    shapes = [(256, 340), (241, 427)]
    if not ON_GPU:
        preset = replace(preset, levels=1, warps=1, max_steps=2, median_every=0)
        shapes = [(16, 20)]
    medians = []
    for shape in shapes:
        frames = pattern_video(3, *shape)
        wanted, found = np.zeros((2, 2, *shape, 2), np.float32)
        CpuSolver(preset, *shape).solve(frames, wanted)
        GpuSolver(preset, *shape, DEVICE).solve(frames, found)
        medians.append(np.median(np.linalg.norm(found - wanted, axis=-1)))
    worst = np.max(medians)
    return require(worst <= MAX_DISTANCE_PX, f"{worst:.5f} px from the CPU solver's flow")


def flow_speed(name: str) -> str:
    needs_the_kernel()
    from actbench.checks.doctor import flow_rate, pattern_video

    shape = (256, 340) if ON_GPU else (32, 40)
    frames = pattern_video(4097 if ON_GPU else 5, *shape)
    rate = flow_rate(DEVICE, frames, name)
    on_cpu = flow_rate("cpu", frames[:257], name)
    return f"{rate:,.0f} pairs a second at {shape[1]}x{shape[0]}, and {on_cpu:,.0f} on all cores"


def training_learns(recipe_name: str, precision: str) -> str:
    from actbench.checks.doctor import train_briefly
    from actbench.nn.recipe import TEMPORAL_RECIPES, FlowRecipe

    values = dict(TEMPORAL_RECIPES[recipe_name])
    values.update(pretrained=False, precision=precision, epochs=0, steps=30 if ON_GPU else 8)
    if recipe_name == "paper":  # from random weights, VGG-16 needs more than that recipe gives it
        values.update(gain=1.0, hidden_dropout=0.5, dropout=0.5, head_deviation=0.01)
    trial = train_briefly(DEVICE, FlowRecipe(**values))
    first, last = trial.losses[0], min(trial.losses[-3:])
    text = f"loss {first:.2f} to {last:.2f}, at {trial.samples_per_second:,.0f} samples a second"
    return require(last < first, text)


def embedding_matches_the_cpu(library: str) -> str:
    from actbench.encoders.build import resolve
    from actbench.encoders.frozen import EncoderSetup, FrozenEncoder

    with tempfile.TemporaryDirectory() as folder:
        if library == "timm":
            spec = resolve("vit_small_patch14_dinov2" if ON_GPU else "resnet10t", pretrained=False)
            side = 224 if ON_GPU else 32
        else:
            side = save_random_vit(folder)
            spec = resolve(folder, pretrained=True)
        setup = EncoderSetup(spec, side if library == "timm" else 0, 1, "auto")
        encoder = FrozenEncoder(setup, DEVICE)
        reference = FrozenEncoder(replace(setup, precision="float32"), "cpu")
    frames = np.random.default_rng(0).integers(256, size=(8, side, side, 3), dtype=np.uint8)
    found, wanted = encoder.embed(frames), reference.embed(frames)
    lengths = np.linalg.norm(found, axis=1) * np.linalg.norm(wanted, axis=1)
    cosine = np.min((found * wanted).sum(axis=1) / lengths)
    videos = 512 if ON_GPU else 2
    start = time.perf_counter()
    with ThreadPoolExecutor(16) as pool:  # as the cache's builder feeds a GPU
        list(pool.map(encoder.embed, [frames] * videos))
    rate = videos * len(frames) / (time.perf_counter() - start)
    return require(
        cosine >= MIN_COSINE, f"cosine {cosine:.4f} to the CPU's, {rate:,.0f} frames a second"
    )


def save_random_vit(folder: str) -> int:
    """Save a transformers model with random weights, and return the side of its input."""
    import transformers

    config = transformers.ViTConfig()
    if not ON_GPU:
        config.update({"hidden_size": 24, "intermediate_size": 24, "num_hidden_layers": 1})
    transformers.ViTModel(config).save_pretrained(folder)
    transformers.ViTImageProcessor().save_pretrained(folder)
    return int(config.image_size)


def prepare_matches_the_cpu() -> str:
    import actbench

    needs_the_kernel()
    dataset = actbench.prepare("demo", encode="xy", device=DEVICE, progress=False)
    assert dataset
    distances = []
    for video in list(dataset.videos.values())[::12]:
        wanted = actbench.optical_flow(actbench.read_frames(video.path), device="cpu")
        distances.append(np.median(np.linalg.norm(video.flow() - wanted, axis=-1)))
    worst = np.max(distances)
    text = f"{len(dataset.videos)} videos, whose cached flow is {worst:.3f} px from the CPU's"
    return require(worst <= MAX_CACHED_DISTANCE_PX, text)


def raft_matches_the_cpu() -> str:
    import torch
    from torchvision.models.optical_flow import raft_small

    import actbench
    from actbench.checks.doctor import pattern_video

    with tempfile.TemporaryDirectory() as folder:
        torch.manual_seed(0)
        torch.save(raft_small().state_dict(), f"{folder}/raft.pt")
        raft = f"raft[weights={folder}/raft.pt,iterations=2]"
        frames = pattern_video(2, 128, 128)
        found, wanted = (actbench.optical_flow(frames, raft, device) for device in (DEVICE, "cpu"))
    share = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
    return require(float(share) <= MAX_RAFT_SHARE, f"{share:.2%} from the CPU's flow")


def demo() -> "Dataset":
    """Return the generated dataset. The CPU prepares whatever the device has failed to."""
    import actbench

    dataset = actbench.prepare("demo", device="cpu", progress=False)
    assert dataset
    return dataset


def run_and_predict(method: str, min_top1: float) -> str:
    """Train and test. The saved model must then repeat its scores from the files, on a CPU too."""
    import actbench

    dataset = demo()
    (run,) = actbench.run(method, dataset, splits=1, device=DEVICE, progress=False).runs
    top1 = np.mean(run.predictions == run.labels)
    paths = [dataset.videos[video_id].path for video_id in run.record.ids[::8]]
    gaps = []
    for device in {DEVICE, "cpu"}:
        predictions = actbench.predict(run.name, paths, device=device, progress=False)
        scores = [[found.scores[name] for name in run.record.classes] for found in predictions]
        gaps.append(np.abs(scores - run.scores[::8]).max())
    gap = np.max(gaps)
    text = f"{method} has a top-1 of {top1:.0%}, and predict is within {gap:.3f} of its scores"
    return require(top1 >= min_top1 and gap <= MAX_SCORE_GAP, text)


def run_with_workers() -> str:
    from actbench.nn import loader

    with (  # so small a job, or one on a CPU, would start none by itself
        patch.object(loader, "worker_count", return_value=4 if ON_GPU else 1),
        patch.object(loader, "_MIN_BYTES_PER_WORKER", 10**6),
        patch.object(loader, "DataLoader", wraps=vars(loader)["DataLoader"]) as started,
    ):
        text = run_and_predict("temporal[tiny]", min_top1=0.75)
    return require(started.call_count >= 2, f"{text}, with {started.call_count} sets of workers")


def uploads_are_whole() -> str:
    """Queue work faster than the device does it, so that a copy that is not waited for shows."""
    import torch

    from actbench._utils.torch_utils import can_pin, read_later, upload

    side = 4096 if ON_GPU else 8
    reads = []
    for number in range(32):
        matrix = upload(torch.full((side, side), float(number), pin_memory=can_pin(DEVICE)), DEVICE)
        lowest = matrix.min()
        matrix.matrix_power(256)
        reads.append(read_later(lowest + matrix.max()))
    wrong = sum(read() != 2 * number for number, read in enumerate(reads))
    return require(wrong == 0, f"{wrong} of {len(reads)} were wrong")


def run_in_little_memory() -> str:
    import torch

    import actbench

    if not ON_CUDA:
        raise SkippedError("only CUDA can catch running out of memory")
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_accumulated_memory_stats(DEVICE)
    before = torch.cuda.get_per_process_memory_fraction(DEVICE)
    _, total = torch.cuda.mem_get_info(DEVICE)
    torch.cuda.set_per_process_memory_fraction(min(LITTLE_MEMORY_BYTES / total, before), DEVICE)
    try:
        with patch("actbench._utils.torch_utils.prevent_spilling"):  # it would lift the limit
            method = "temporal[paper,pretrained=false,steps=10]"
            actbench.run(method, demo(), splits=1, device=DEVICE, progress=False)
    finally:
        torch.cuda.set_per_process_memory_fraction(before, DEVICE)
    times = torch.cuda.memory_stats(DEVICE)["num_ooms"]
    return require(times > 0, f"it trained and tested, and ran out of memory {times} times")


def evaluate_with_text() -> str:
    import actbench

    with tempfile.TemporaryDirectory() as folder:
        save_random_clip(folder)
        evaluation = actbench.evaluate(folder, demo(), 1, shots=2, device=DEVICE, progress=False)
    titles = "; ".join(evaluation.to_dataframe().title)
    return require("Zero-shot" in titles, titles)


def save_random_clip(folder: str) -> None:
    """Save a tiny CLIP, whose tokens are letters."""
    import transformers

    tokens = [*ascii_lowercase, *(f"{letter}</w>" for letter in ascii_lowercase)]
    tokens += ["<|startoftext|>", "<|endoftext|>"]
    tower = {"hidden_size": 96, "intermediate_size": 96, "num_hidden_layers": 1}
    text = {"bos_token_id": len(tokens) - 2, "eos_token_id": len(tokens) - 1}
    config = transformers.CLIPConfig(
        text_config=tower | text | {"vocab_size": len(tokens)}, vision_config=tower
    )
    transformers.CLIPModel(config).save_pretrained(folder)
    transformers.CLIPImageProcessor().save_pretrained(folder)
    vocabulary = {token: number for number, token in enumerate(tokens)}
    transformers.CLIPTokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)


def run_under_torchrun(backend: str) -> str:
    import torch

    import actbench

    if sys.platform == "win32":
        raise SkippedError("this check is written for Linux and macOS")
    gpus = torch.cuda.device_count() if ON_CUDA else 0
    if backend == "nccl" and (gpus < 2 or not torch.distributed.is_nccl_available()):
        raise SkippedError(f"it needs NCCL and two CUDA GPUs, and this check has {gpus}")
    demo()
    with socket.create_server(("127.0.0.1", 0)) as server:
        _, port = server.getsockname()
    device, method, min_top1 = ("cpu", "seamless[tiny,epochs=1]", 0.0)
    if backend == "nccl":
        device, method, min_top1 = ("cuda", "mos[tiny]", 0.5)
    launch = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    words = f"-m torch.distributed.run {launch} -m actbench run {method} --split 1"
    command = [sys.executable, *words.split(), "--device", device]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    env = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    with subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            process.wait(TORCHRUN_TIMEOUT_S)
        finally:
            process.terminate()  # unlike a kill, this lets torchrun end its processes
    require(process.returncode == 0, f"torchrun ended with the status {process.returncode}")
    (run,) = actbench.load_results("demo", method).runs
    top1 = np.mean(run.predictions == run.labels)
    processes = run.record.provenance.processes
    text = f"{method} in {processes} processes has a top-1 of {top1:.0%}"
    return require(processes == 2 and top1 >= min_top1, text)


def part_checks() -> Checks:
    presets = ("tvl1", "opencv", "fast", "realtime") if ON_GPU else ("tvl1",)
    recipes = ("small", "paper") if ON_GPU else ("tiny",)
    precisions = ("float32", "bfloat16", "float16") if ON_CUDA else ("float32", "bfloat16")
    listed: Checks = {"device": device_works, "copies": uploads_are_whole}
    for preset in presets:
        listed[f"{preset} flow"] = partial(flow_matches_the_cpu, preset)
        listed[f"{preset} speed"] = partial(flow_speed, preset)
    for recipe in recipes:
        for precision in precisions:
            listed[f"training {recipe} in {precision}"] = partial(
                training_learns, recipe, precision
            )
    for library in ("timm", "transformers"):
        listed[f"embedding with {library}"] = partial(embedding_matches_the_cpu, library)
    return listed


def command_checks() -> Checks:
    # On a CPU, the 3D network has too few steps to learn.
    method_3d, min_top1 = ("slow-fusion[tiny]", 0.25) if ON_GPU else ("c3d[tiny,epochs=1]", 0.0)
    return {
        "prepare": prepare_matches_the_cpu,
        "raft flow": raft_matches_the_cpu,
        "run and predict, with loader workers": run_with_workers,
        "run and predict, in 3D": partial(run_and_predict, method_3d, min_top1),
        "run paper in little memory": run_in_little_memory,
        "evaluate, with a text tower": evaluate_with_text,
        "torchrun with gloo": partial(run_under_torchrun, "gloo"),
        "torchrun with nccl": partial(run_under_torchrun, "nccl"),
    }


def skip(cause: str) -> NoReturn:
    raise SkippedError(cause)


def outcome(title: str, check: Callable[[], str]) -> str:
    """Run a check, print what it found, and return the first word of that."""
    start = time.perf_counter()
    try:
        word, text = "ok", f"{check()} ({time.perf_counter() - start:.0f} s)"
    except SkippedError as error:
        word, text = "skipped", str(error)
    except Exception as error:  # the other checks are still worth their time
        traceback.print_exc()
        word, text = "FAILED", f"{error!r:.300}"
    print(f"{word:<8}{title}: {text}", flush=True)
    return word


def main() -> int:
    sys.path.insert(0, str(ROOT))
    os.environ["HF_HUB_OFFLINE"] = "1"
    if not ON_GPU:
        os.environ["TRITON_INTERPRET"] = "1"
    # Other packages look for pydantic too, and must find that it is missing.
    import timm  # noqa: F401
    import transformers  # noqa: F401

    missing = [name for name in (*STAND_INS, *FOR_COMMANDS) if not importlib.util.find_spec(name)]
    for name in set(STAND_INS).intersection(missing):
        sys.modules[name] = MagicMock(cpu_count=os.cpu_count)
    commands = command_checks()
    if missing:
        commands = dict.fromkeys(commands, partial(skip, f"it needs {', '.join(missing)}"))
    with tempfile.TemporaryDirectory() as home:
        os.environ["ACTBENCH_HOME"] = home
        words = Counter(starmap(outcome, (part_checks() | commands).items()))
    print(f"{words['ok']} passed, {words['FAILED']} failed and {words['skipped']} were skipped.")
    return int(words["FAILED"] > 0)


if __name__ == "__main__":
    sys.exit(main())
