"""Labels new video files with a saved run."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.code_digest import code_digest
from actbench._utils.records import file_stamp, hash_file
from actbench.cache.store import Cache
from actbench.datasets.manifest import Video
from actbench.errors import CacheError, InputError
from actbench.experiment.clips import build_inputs, make_clip, method_context
from actbench.experiment.currency import installed_variant, trained_flow
from actbench.experiment.model import probabilities
from actbench.experiment.run_files import read_model, read_run
from actbench.experiment.runs import Record, Run
from actbench.experiment.store import part_folders
from actbench.experiment.variants import Variant
from actbench.methods.base import Context
from actbench.representations.flow import StoredFlow, check_frame_count
from actbench.representations.frames import SHORT_SIDE_PX
from actbench.representations.imported import ImportedFlow
from actbench.video.decoder import Decoder
from actbench.workspace import Workspace


@dataclass(frozen=True)
class Prediction:
    """What a model makes of one video."""

    video: str
    label: str
    scores: dict[str, float]  # the probability of each class, highest first

    @classmethod
    def of(cls, video: Path, classes: Sequence[str], scores: Array) -> "Prediction":
        ranked = {
            classes[label]: float(scores[label]) for label in np.argsort(-scores, kind="stable")
        }
        return cls(str(video), next(iter(ranked)), ranked)


@dataclass(frozen=True)
class _SavedModel:
    """A saved model whose method is installed as it was."""

    folder: Path
    record: Record
    variant: Variant
    flow: StoredFlow

    @classmethod
    def open(cls, workspace: Workspace, folder: Path) -> "_SavedModel":
        if not folder.exists():
            raise InputError(f"{folder}, a part of this fusion, has been deleted. Run it again.")
        record = read_run(folder).record
        if record.config.imported:
            raise InputError(f"{record.name} is scores from a file, with no model to predict with.")
        flow = trained_flow(workspace, record)
        if isinstance(flow, ImportedFlow):
            raise InputError(
                f"{record.name} was trained on imported flow, which a new video lacks."
            )
        return cls(folder, record, installed_variant(record, flow), flow)

    def scores(self, videos: Sequence[Video], cache: Cache, context: Context) -> Array:
        record = self.record
        if code_digest(self.variant.method) != record.config.code:
            context.reporter.note(
                f"This run of {record.name} does not record its code."
                " If that has changed, run it again."
            )
        inputs = self.variant.inputs(self.flow)
        context = replace(context, seed=record.seed)
        context = method_context(context, inputs, cache, videos, record.classes)
        method = self.variant.method(self.variant.parameters, context)
        try:
            method.restore(read_model(self.folder), len(record.classes))
        except (KeyError, RuntimeError) as error:
            raise CacheError(
                f"The model in {self.folder} does not fit {record.name}: {error!s:.200}"
            ) from error
        build_inputs(cache, inputs.values(), videos, context.reporter, context.device)
        clips = [make_clip(cache, video.sha256, video.frames or 0, inputs) for video in videos]
        return probabilities(method, clips, len(record.classes))


def _as_video(path: Path, decoder: Decoder) -> Video:
    frames = sum(1 for _ in decoder.frames(path, True, SHORT_SIDE_PX))
    check_frame_count(path, frames)
    return Video(str(path), 0, "", path, hash_file(path), file_stamp(path), frames)


def predict(workspace: Workspace, run: Run, paths: Sequence[Path], context: Context) -> Array:
    """Return class probabilities, a row for each file. The workspace is only read."""
    parts = part_folders(workspace, run.record)
    models = [(weight, _SavedModel.open(workspace, folder)) for weight, folder in parts]
    with Decoder() as decoder:
        videos = [_as_video(path, decoder) for path in paths]
    with tempfile.TemporaryDirectory() as scratch:
        cache = Cache(Workspace(Path(scratch)))
        return np.asarray(sum(w * model.scores(videos, cache, context) for w, model in models))
