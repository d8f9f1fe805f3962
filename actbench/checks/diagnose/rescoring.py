"""Scores a saved run's test videos again, as they are and under each alteration."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from actbench._utils.progress import Reporter
from actbench.cache.store import Cache
from actbench.checks.diagnose.alterations import ALTERATIONS, VERSION
from actbench.checks.diagnose.altered_clips import altered_clips
from actbench.checks.diagnose.record import (
    ORIGINAL,
    Predictions,
    load_predictions,
    save_predictions,
)
from actbench.datasets.manifest import Video, open_manifest
from actbench.errors import InputError
from actbench.experiment.prediction import SavedModels
from actbench.methods.base import Context
from actbench.protocols.registry import protocol_of
from actbench.representations.flow import StoredFlow
from actbench.runs.files import scores_sha256
from actbench.runs.record import Run
from actbench.workspace import Workspace

_FRAMES_PER_BATCH = 5000  # which bounds the disk that altered clips take
_MIN_AGREEMENT = 0.9  # other hardware changes a few predictions


def _test_videos(workspace: Workspace, run: Run) -> list[Video]:
    record = run.record
    if run.on_other_version:
        raise InputError(f"{run.name} was run on other videos than are prepared. Run it again.")
    if protocol_of(record).limits_candidates or set(record.ids) & set(record.training_ids):
        raise InputError(
            f"Under {protocol_of(record).full_name}, no one model chose among all classes for"
            " all test"
            " videos. Diagnose a run under another protocol."
        )
    videos = {video.id: video for video in open_manifest(workspace, record.config.dataset).videos}
    return [videos[video_id] for video_id in record.ids]


def _batches(videos: Sequence[Video]) -> Iterator[list[Video]]:
    batch: list[Video] = []
    frames = 0
    for video in videos:
        batch.append(video)
        frames += video.frames or 0
        if frames >= _FRAMES_PER_BATCH:
            yield batch
            batch = []
            frames = 0
    if batch:
        yield batch


def _altered_labels(
    workspace: Workspace, models: SavedModels, videos: Sequence[Video], name: str, context: Context
) -> tuple[int, ...]:
    """Return the predictions on altered clips, whose arrays never enter the workspace's cache."""
    quiet = replace(context, reporter=Reporter())
    labels: dict[str, int] = {}
    with context.reporter.bar(ALTERATIONS[name].title, len(videos)) as advance:
        # Lists run class by class, which a method must not see.
        for batch in _batches(sorted(videos, key=lambda video: video.sha256)):
            with workspace.staging() as scratch:
                clips = altered_clips(batch, ALTERATIONS[name], scratch)
                scores = models.scores(clips, Cache(Workspace(scratch)), quiet)
            labels.update(zip((v.id for v in batch), scores.argmax(axis=1).tolist(), strict=True))
            advance(steps=len(batch))
    return tuple(labels[video.id] for video in videos)


def _original_labels(
    workspace: Workspace, models: SavedModels, videos: Sequence[Video], run: Run, context: Context
) -> tuple[int, ...]:
    """Return the predictions on this machine, so that no drop is the doing of other hardware."""
    order = np.argsort([video.sha256 for video in videos])
    scores = models.scores([videos[index] for index in order], Cache(workspace), context)
    labels = scores.argmax(axis=1)[np.argsort(order)]
    changed = np.count_nonzero(labels != run.predictions)
    if changed > max((1 - _MIN_AGREEMENT) * len(videos), 1):
        raise InputError(
            f"The saved model of {run.name} gives {changed:,} of {len(videos):,} test videos"
            " another label than its run did, so a drop would mean nothing. Run it again."
        )
    return tuple(labels.tolist())


def rescore(
    workspace: Workspace,
    run: Run,
    names: Sequence[str],
    context: Context,
    flow: StoredFlow | None = None,
    force: bool = False,
) -> Predictions:
    """Return a run's predictions under those alterations. Each is saved as soon as it is whole."""
    videos = _test_videos(workspace, run)
    models = SavedModels.open(workspace, run.record, flow)
    saved = None if force else load_predictions(workspace, run)
    if saved is None or saved.version != VERSION:
        original = _original_labels(workspace, models, videos, run, context)
        saved = Predictions(scores_sha256(run.scores), VERSION, {ORIGINAL: original})
    reused = [name for name in names if name in saved.labels]
    if reused:
        context.reporter.note(f"Reusing the saved results for {', '.join(reused)}.")
    for name in names:
        if name not in saved.labels:
            saved.labels[name] = _altered_labels(workspace, models, videos, name, context)
            save_predictions(workspace, run, saved)
    return replace(saved, labels={name: saved.labels[name] for name in (ORIGINAL, *names)})
