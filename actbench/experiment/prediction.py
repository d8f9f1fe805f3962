"""Labels new video files with a saved run."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.records import file_stamp, hash_file
from actbench.cache.store import Cache
from actbench.datasets.manifest import Video
from actbench.errors import CacheError, InputError, VideoError
from actbench.experiment.clips import build_inputs, make_clip, method_context
from actbench.experiment.model import input_keys
from actbench.experiment.runs import Run, load_model
from actbench.experiment.variants import Variant
from actbench.flow.presets import DEFAULT_PRESET, PRESETS
from actbench.methods.base import Context
from actbench.methods.registry import get_method
from actbench.representations.flow import Flow, check_frame_count
from actbench.representations.frames import SHORT_SIDE_PX
from actbench.video.decoder import Decoder
from actbench.workspace import Workspace


def _as_video(path: Path, decoder: Decoder) -> Video:
    frames = sum(1 for _ in decoder.frames(path, True, SHORT_SIDE_PX))
    check_frame_count(path, frames)
    return Video(str(path), 0, "", path, hash_file(path), file_stamp(path), frames)


def _scores(folder: Path, videos: Sequence[Video], cache: Cache, context: Context) -> Array:
    record = Run.load(folder).record
    if (preset := record.provenance.flow or DEFAULT_PRESET) not in PRESETS:
        raise InputError(f"{record.name} was trained on imported flow, which a new video lacks.")
    setup, flow = record.setup, Flow(PRESETS[preset])
    variant = Variant.settle(get_method(setup.method), setup.recipe, setup.parameters)
    if (variant.method.version, input_keys(variant, flow)) != (setup.version, setup.inputs):
        raise InputError(
            f"{record.name} was trained by another version of {setup.method}, or on other inputs"
            " than it would get now. Run it again."
        )
    inputs = variant.inputs(flow)
    context = method_context(replace(context, seed=record.seed), inputs, cache, videos)
    method = variant.method(variant.parameters, context)
    try:
        method.restore(load_model(folder), len(record.classes))
    except (KeyError, RuntimeError) as error:
        raise CacheError(
            f"The model in {folder} does not fit {record.name}: {error!s:.200}"
        ) from error
    for video, cause in build_inputs(cache, inputs.values(), videos, context):
        raise VideoError(video.path, cause)
    return method.predict([make_clip(cache, v.sha256, v.frames or 0, inputs) for v in videos])


def predict(workspace: Workspace, run: Run, paths: Sequence[Path], context: Context) -> Array:
    """Class probabilities, a row for each file. The workspace is only read."""
    if run.record.setup.imported:
        raise InputError(f"{run.record.name} is scores from a file, with no model to predict with.")
    with Decoder() as decoder:
        videos = [_as_video(path, decoder) for path in paths]
    with tempfile.TemporaryDirectory() as scratch:
        cache = Cache(Workspace(Path(scratch)))
        parts = run.record.model_folders(workspace)
        return np.asarray(sum(w * _scores(folder, videos, cache, context) for w, folder in parts))
