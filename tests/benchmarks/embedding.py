"""Filling the cache with embeddings, against the bare model on batches that are ready."""

import shutil
import tempfile
from pathlib import Path

import torch

from actbench._utils.torch_utils import autocast, choose_precision
from actbench.cache import builder
from actbench.cache.pool import Pool
from actbench.cache.store import Cache
from actbench.encoders.build import blank_frames, build_encoder, resolve
from actbench.representations.embeddings import Embeddings
from actbench.workspace import Workspace
from tests.benchmarks.measuring import cpu_seconds, show
from tests.helpers import benchmark_clips, prepare_from

BACKBONES = ("microsoft/xclip-base-patch32", "google/siglip-base-patch16-224", "resnet18.a1_in1k")
CLIPS_PER_BATCH = 4
BARE_BATCHES = 3  # before the cache is filled, and as many after


@torch.no_grad()
def _bare_seconds_per_clip(encoder, batch):
    with autocast(choose_precision("auto", "cpu"), "cpu"):  # which converts each weight once
        encoder(batch)
        start = cpu_seconds()
        for _ in range(BARE_BATCHES):
            encoder(batch)
        return (cpu_seconds() - start) / (BARE_BATCHES * CLIPS_PER_BATCH)


def _measure(backbone, cache, videos):
    spec = resolve(backbone)
    embeddings = Embeddings.of(spec)
    encoder = build_encoder(spec, embeddings.input_px)
    frames = encoder.preprocess(blank_frames(CLIPS_PER_BATCH * embeddings.count, 100))
    batch = frames.unflatten(0, (-1, embeddings.count if spec.is_video else 1))
    embeddings.hold_on_device("cpu")
    before = _bare_seconds_per_clip(encoder, batch)
    start = cpu_seconds()
    plan = {video: [embeddings] for video in videos}
    assert not any(builder._fill(cache, plan, {embeddings: ["cpu"]}, Pool(1, ["cpu"])))
    ours = (cpu_seconds() - start) / len(videos)
    bare = (before + _bare_seconds_per_clip(encoder, batch)) / 2
    print(backbone)
    show("  the bare model, CPU ms a clip", 1000 * bare)
    show("  from the file to the cache, CPU ms a clip", 1000 * ours)
    show("  share of the bare model's rate", bare / ours, least=0.8)
    if spec.library == "timm":
        tuned = _bare_seconds_per_clip(encoder.embed, batch)
        show("  share of its rate with channels last, as in the cache", tuned / ours)


def embedding(data):
    """Loading the model and the trial that estimates the time are fixed costs, and left out."""
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        for number, clip in enumerate(benchmark_clips(data)):
            target = Path(folder, "videos", f"class{number % 2}", f"{number}.avi")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(clip, target)
        workspace = Workspace(Path(folder, "home"))
        manifest = prepare_from(workspace, Path(folder, "videos"), flow="none", fps="native")
        for backbone in BACKBONES:
            _measure(backbone, Cache(workspace), manifest.videos)
