"""Checks and times all that actbench does on a GPU, on generated pictures and random weights.

    python scripts/check_gpu.py [cuda:N]
    python scripts/check_gpu.py cpu    # the same steps, tiny, with the kernel in an interpreter

Run it in a checkout. It needs torch, Triton, numba, timm, transformers and OpenCV, and neither
actbench's other dependencies nor the network. The exit status is 1 if any check fails.
"""

import importlib.util
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np

DEVICE = sys.argv[1] if len(sys.argv) > 1 else "cuda:0"
ON_GPU = DEVICE != "cpu"
MIN_COSINE = 0.99

# The modules that are checked import these for settings, paths and the count of cores.
STAND_INS = ("pydantic", "platformdirs", "joblib")


def require(condition: bool, text: str) -> str:
    if not condition:
        raise AssertionError(text)
    return text


def device_works() -> str:
    import torch

    from actbench.parallel.devices import gpu_fault

    fault = gpu_fault(DEVICE)
    name = torch.cuda.get_device_name(DEVICE) if ON_GPU and not fault else DEVICE
    return require(fault is None, fault or f"{name}, with torch {torch.__version__}")


def flow_matches_the_cpu(name: str) -> str:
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


def checks() -> dict[str, Callable[[], str]]:
    presets = ("tvl1", "opencv", "fast") if ON_GPU else ("tvl1",)
    recipes = ("small", "paper") if ON_GPU else ("tiny",)
    precisions = ("float32", "bfloat16", "float16") if ON_GPU else ("float32", "bfloat16")
    listed: dict[str, Callable[[], str]] = {"device": device_works}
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


def main() -> int:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    os.environ["HF_HUB_OFFLINE"] = "1"
    if not ON_GPU:
        os.environ["TRITON_INTERPRET"] = "1"
    # Other packages look for pydantic too, and must find that it is missing.
    import timm  # noqa: F401
    import transformers  # noqa: F401

    for name in STAND_INS:
        if not importlib.util.find_spec(name):
            sys.modules[name] = MagicMock(cpu_count=os.cpu_count)
    failures = 0
    for title, check in checks().items():
        start = time.perf_counter()
        try:
            print(f"ok      {title}: {check()} ({time.perf_counter() - start:.0f} s)", flush=True)
        except Exception as error:  # the other checks are still worth their time
            traceback.print_exc()
            print(f"FAILED  {title}: {error!r:.300}", flush=True)
            failures += 1
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
