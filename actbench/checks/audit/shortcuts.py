"""The accuracy that a file's length, size, rate or bit rate gives without a look at any frame."""

from collections.abc import Mapping, Sequence

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.progress import Reporter
from actbench.cache.pool import Pool
from actbench.cache.video import Video
from actbench.checks.audit.findings import Shortcut
from actbench.checks.audit.splits import AuditClip, AuditFold
from actbench.errors import VideoError
from actbench.parallel.devices import core_count
from actbench.representations.base import Job
from actbench.stats.outcomes import Outcomes, accuracy_interval
from actbench.stats.paired import paired
from actbench.stats.seeds import SeedNoise
from actbench.video.clip import AS_STORED

# Each one's columns among a clip's properties.
_FEATURES = {"length": [0], "frame size": [1, 2], "frame rate": [3], "bit rate": [4]}
_MIN_LEAF_CLIPS = 5

Properties = Mapping[str, Sequence[float]]  # by a clip's SHA-256


def clip_properties(videos: Sequence[Video], reporter: Reporter) -> Properties:
    """Return each clip's frames, and its file's short side, shape, frame rate and bit rate."""

    def measure(video: Video, job: Job) -> tuple[str, list[float]]:
        metadata = video.survey or job.decoder.survey(video.path)
        short_side_px = job.decoder.probe(video.path).short_side_px
        bytes_per_frame = video.stamp[0] / max(metadata.frames, 1)
        rate = metadata.fps or 1  # a folder of frames has none
        return video.file_hash, [
            metadata.frames,
            short_side_px,
            metadata.aspect,
            rate,
            bytes_per_frame * rate,
        ]

    files = {video.file_hash: video.read_as(AS_STORED) for video in videos}
    by_file = {}
    with Pool(core_count(), ["cpu"]) as pool, reporter.bar("headers", len(files)) as advance:
        for result in pool.each(measure, files.values()):
            if isinstance(result, VideoError):
                raise result
            by_file[result[0]] = result[1]
            advance()
    return {
        video.sha256: [video.frames or by_file[video.file_hash][0], *by_file[video.file_hash][1:]]
        for video in videos
    }


def _feature_matrix(clips: Sequence[AuditClip], properties: Properties) -> Array:
    return np.array([properties[clip.video.sha256] for clip in clips if clip.video])


def _correct(fold: AuditFold, properties: Properties) -> Array:
    """Return (test clips, 1 + features): whether the commonest class, and each tree, is right."""
    from sklearn.tree import DecisionTreeClassifier

    train = _feature_matrix(fold.train, properties)
    test = _feature_matrix(fold.test, properties)
    labels = [clip.label for clip in fold.train]
    classes, counts = np.unique(labels, return_counts=True)
    predictions = [np.full(len(test), classes[counts.argmax()])]
    leaf_clips = min(_MIN_LEAF_CLIPS, max(int(np.median(counts)) // 2, 1))
    for columns in _FEATURES.values():
        tree = DecisionTreeClassifier(min_samples_leaf=leaf_clips, random_state=0)
        predictions.append(tree.fit(train[:, columns], labels).predict(test[:, columns]))
    truth = np.array([clip.label for clip in fold.test])
    return np.asarray(np.column_stack(predictions) == truth[:, None])


def find_shortcuts(
    folds: Sequence[AuditFold], properties: Properties
) -> tuple[float, tuple[Shortcut, ...]]:
    """Return the accuracy of the commonest class, and that of a decision tree on each property."""
    correct = np.concatenate([_correct(fold, properties) for fold in folds])
    tested = [clip for fold in folds for clip in fold.test]
    _, groups = np.unique([clip.group for clip in tested], return_inverse=True)
    clips = len({clip.name for clip in tested})  # several draws test each again
    outcomes = Outcomes(
        shares=np.column_stack([np.bincount(groups, right) for right in correct.T]) / len(correct),
        weights=np.bincount(groups) / len(correct),
        seeds=SeedNoise.zeros(correct.shape[1]),
    )
    test = paired(outcomes, baseline=0) if len(outcomes.weights) > 1 else None
    shortcuts = tuple(
        Shortcut(
            feature=feature,
            accuracy=float(correct[:, column].mean()),
            interval=accuracy_interval(outcomes.shares[:, column], outcomes.weights, clips),
            p=float(test.p_values[column, 0]) if test else 1.0,
            beats_majority=bool(test and test.better[column, 0]),
        )
        for column, feature in enumerate(_FEATURES, 1)
    )
    return float(correct[:, 0].mean()), shortcuts
