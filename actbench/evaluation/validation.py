"""Videos to tune on, cut from a split's training side by source group."""

from actbench.datasets.folds import make_folds
from actbench.datasets.manifest import Manifest, Split

_SHARE, _LEAST_SHARE = 1 / 4, 1 / 8


def validation_split(manifest: Manifest, number: int) -> Split:
    """About a quarter. Groups that no split ever tests go first, if there are enough of them."""
    training_ids = set(manifest.splits[number - 1].train)
    tested_ids = {video_id for split in manifest.splits for video_id in split.test}
    tested = {video.group for video in manifest.videos if video.id in tested_ids}
    training = [video for video in manifest.videos if video.id in training_ids]
    pool = [video for video in training if video.group not in tested]
    if len(pool) < _LEAST_SHARE * len(training):
        pool = training
    held = make_folds(pool, max(round(len(pool) / (_SHARE * len(training) or 1)), 1))[0].test
    return Split(tuple(sorted(training_ids.difference(held))), held)
