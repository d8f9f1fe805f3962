"""Scores a saved run's test videos again, as they are and under each alteration.

Altered clips are written as lossless video files, which a method then reads like any others.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Bytes
from actbench._utils.files import hash_file
from actbench._utils.progress import Reporter
from actbench.cache.builder import bad_videos_error
from actbench.cache.pool import Pool
from actbench.cache.store import Cache
from actbench.cache.video import Video
from actbench.checks.diagnose.alterations import ALTERATIONS, VERSION, Alteration
from actbench.checks.diagnose.result import (
    ORIGINAL,
    Predictions,
    load_predictions,
    save_predictions,
)
from actbench.datasets.manifest import open_manifest
from actbench.errors import InputError, VideoError
from actbench.experiment.prediction import SavedModels
from actbench.methods.base import Context
from actbench.parallel.devices import core_count
from actbench.protocols.registry import protocol_of
from actbench.representations.base import Job
from actbench.representations.flow import StoredFlow
from actbench.runs.record import Run
from actbench.runs.store import scores_sha256
from actbench.video.frame_folder import video_stamp
from actbench.video.writing import encode_frames
from actbench.workspace import Workspace

MAX_CLIP_BYTES = 2_000_000_000  # of one clip's frames, which are all in memory
_MAX_SHORT_SIDE_PX = 720  # no method reads larger frames
_MAX_WORKERS = 4
_FRAMES_PER_BATCH = 5000  # which bounds the disk that altered clips take
_MIN_AGREEMENT = 0.9  # other hardware changes a few predictions


def _test_videos(workspace: Workspace, run: Run) -> list[Video]:
    """Return a run's test videos in its order, or raise if it cannot be diagnosed."""
    record = run.record
    if run.on_other_version:
        raise InputError(f"{run.name} was run on other videos than are prepared. Run it again.")
    protocol = protocol_of(record)
    has_several_models = not set(record.ids).isdisjoint(record.training_ids)
    if protocol.limits_candidates or has_several_models:
        raise InputError(
            f"Under {protocol.full_name}, no one model chose among all classes for all test videos."
            " Diagnose a run under another protocol."
        )
    videos = {video.id: video for video in open_manifest(workspace, record.config.dataset).videos}
    return [videos[video_id] for video_id in record.ids]


def _frames(video: Video, job: Job) -> Bytes:
    video.check_unchanged()
    frames = []
    for frame in job.decode(grey=False, short_side_px=_MAX_SHORT_SIDE_PX):
        if frame.nbytes * (video.frames or 0) > MAX_CLIP_BYTES:
            raise VideoError(video.path, f"its frames pass the limit of {MAX_CLIP_BYTES:,} bytes")
        frames.append(frame)
    return np.stack(frames)


def altered_clips(videos: Sequence[Video], alteration: Alteration, folder: Path) -> list[Video]:
    """Return the videos as altered files in `folder`, each under the hash of its own bytes."""

    def alter(video: Video, job: Job) -> tuple[str, Video]:
        random = np.random.default_rng(int(video.sha256[:16], 16))
        frames = alteration.apply(_frames(video, job), random)
        path = folder / f"{video.sha256}.avi"
        encode_frames(
            str(path), frames, container_format="avi", codec="utvideo", pixel_format="gbrp"
        )
        altered = Video(
            "", 0, "", path, hash_file(path), video_stamp(path), len(frames), survey=video.survey
        )
        return video.sha256, altered

    distinct = {video.sha256: video for video in videos}
    with Pool(min(core_count(), _MAX_WORKERS), ["cpu"], folder) as pool:
        results = list(pool.each(alter, distinct.values()))
    errors = [result for result in results if isinstance(result, VideoError)]
    if errors:
        bad = [(distinct[error.sha256], error.cause) for error in errors]
        raise bad_videos_error(bad, len(videos), "A diagnosis needs all test videos.")
    altered = dict(result for result in results if not isinstance(result, VideoError))
    return [altered[video.sha256] for video in videos]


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
            ids = [video.id for video in batch]
            labels.update(zip(ids, scores.argmax(axis=1).tolist(), strict=True))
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
