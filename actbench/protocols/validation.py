"""Validation videos, cut from each split's training videos by source group."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from actbench.datasets.folds import make_folds
from actbench.datasets.manifest import Manifest, Split
from actbench.protocols.base import EvalSplit, Protocol
from actbench.protocols.registry import register

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset

_SHARE = 1 / 4
_MIN_SHARE = 1 / 8


def validation_split(manifest: Manifest, number: int) -> Split:
    """Return a split's training videos with about a quarter of them held out, by group.

    Groups that no split tests on are taken first, if they hold enough videos.
    """
    training_ids = set(manifest.splits[number - 1].train)
    tested_ids = {video_id for split in manifest.splits for video_id in split.test}
    tested_groups = {video.group for video in manifest.videos if video.id in tested_ids}
    training = [video for video in manifest.videos if video.id in training_ids]
    pool = [video for video in training if video.group not in tested_groups]
    if len(pool) < _MIN_SHARE * len(training):
        pool = training
    fold_count = max(round(len(pool) / (_SHARE * len(training) or 1)), 1)
    held_out = make_folds(pool, fold_count)[0].test
    return Split(tuple(sorted(training_ids.difference(held_out))), held_out)


@register
@dataclass(frozen=True)
class Validation(Protocol):
    """Scores videos that are cut from training, so that settings can be chosen on them."""

    name = "validation"
    summary = "A quarter of each split's training videos, for tuning"
    for_tuning = True

    def split(self, dataset: "Dataset", number: int) -> EvalSplit:
        return EvalSplit([validation_split(dataset.manifest, number)])
