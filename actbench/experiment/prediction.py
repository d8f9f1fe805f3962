"""Labels new video files with a saved run."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.code_digest import use_nonce
from actbench.cache.store import Cache
from actbench.datasets.manifest import Video
from actbench.errors import CacheError, InputError
from actbench.experiment.clips import build_inputs, make_clip, method_context
from actbench.experiment.model import probabilities
from actbench.experiment.new_clips import Windows, new_clips
from actbench.experiment.staleness import installed_variant, predates_code_checks, trained_flow
from actbench.experiment.variants import Variant
from actbench.methods.base import Context
from actbench.representations.flow import StoredFlow
from actbench.representations.imported import ImportedFlow
from actbench.runs.files import read_model, read_run
from actbench.runs.record import Record, Run
from actbench.runs.store import part_folders
from actbench.workspace import Workspace


@dataclass(frozen=True)
class Prediction:
    """What a model makes of one video, or of one window of it."""

    video: str
    label: str
    scores: dict[str, float]  # the probability of each class, highest first
    start: float | None = None  # of its window, in seconds
    end: float | None = None

    @classmethod
    def of(cls, clip: Video, classes: Sequence[str], scores: Array) -> "Prediction":
        order = np.argsort(-scores, kind="stable")
        ranked = {classes[label]: float(scores[label]) for label in order}
        prediction = cls(str(clip.path), next(iter(ranked)), ranked)
        window = clip.reading.segment
        if window:
            return replace(prediction, start=window.start / 1000, end=window.end / 1000)
        return prediction


@dataclass(frozen=True)
class _SavedModel:
    """A saved model whose method is installed as it was."""

    folder: Path
    record: Record
    variant: Variant
    flow: StoredFlow

    @classmethod
    def open(cls, workspace: Workspace, folder: Path, flow: StoredFlow | None) -> "_SavedModel":
        if not folder.exists():
            raise InputError(f"{folder}, a part of this fusion, has been deleted. Run it again.")
        record = read_run(folder).record
        if record.config.imported:
            raise InputError(f"{record.name} is scores from a file, with no model to predict with.")
        use_nonce(record.nonce)
        flow = flow or trained_flow(workspace, record)
        if isinstance(flow, ImportedFlow):
            raise InputError(
                f"{record.name} was trained on imported flow, which a new video lacks."
            )
        return cls(folder, record, installed_variant(record, flow), flow)

    def scores(self, videos: Sequence[Video], cache: Cache, context: Context) -> Array:
        record = self.record
        if predates_code_checks(record, self.variant, self.flow):
            context.reporter.note(
                f"An earlier release saved {record.name}, so its code cannot be checked."
                " If that has changed, run it again."
            )
        inputs = self.variant.inputs(self.flow)
        context = replace(context, seed=record.seed)
        context = method_context(context, inputs, cache, videos, record.classes)
        build_inputs(cache, inputs.values(), videos, context.reporter, context.device)
        self.variant.get_ready()
        method = self.variant.method(self.variant.parameters, context)
        try:
            method.restore(read_model(self.folder), len(record.classes))
        except (KeyError, RuntimeError) as error:
            raise CacheError(
                f"The model in {self.folder} does not fit {record.name}: {error!s:.200}"
            ) from error
        clips = [make_clip(cache, v.sha256, v.frames or 0, inputs, v.aspect) for v in videos]
        return probabilities(method, method.predict(clips), (len(clips), len(record.classes)))


@dataclass(frozen=True)
class SavedModels:
    """The model of a run, or those of a fusion's parts, each after its weight."""

    parts: Sequence[tuple[float, _SavedModel]]

    @classmethod
    def open(cls, workspace: Workspace, record: Record, flow: StoredFlow | None) -> "SavedModels":
        parts = part_folders(workspace, record)
        return cls([(w, _SavedModel.open(workspace, folder, flow)) for w, folder in parts])

    def scores(self, videos: Sequence[Video], cache: Cache, context: Context) -> Array:
        """Return the probabilities (videos, classes). The inputs are built in `cache`."""
        return np.asarray(sum(w * model.scores(videos, cache, context) for w, model in self.parts))


def predict(
    workspace: Workspace,
    run: Run,
    paths: Sequence[Path],
    context: Context,
    windows: Windows | None = None,
    flow: StoredFlow | None = None,
) -> list[Prediction]:
    """Return a prediction for each file, or for each of its windows. The workspace is only read.

    `flow` stands in for the one that the run names, and must have the same key.
    """
    models = SavedModels.open(workspace, run.record, flow)
    with tempfile.TemporaryDirectory() as scratch:
        cache = Cache(Workspace(Path(scratch)))
        clips = new_clips(workspace, run.record, paths, windows, cache, context.reporter)
        scores = models.scores(clips, cache, context)
    classes = run.record.classes
    return [Prediction.of(clip, classes, row) for clip, row in zip(clips, scores, strict=True)]
