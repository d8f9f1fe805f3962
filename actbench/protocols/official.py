"""A dataset's own splits: on their test videos, or on validation videos for tuning."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from actbench._utils.records import added_later
from actbench.datasets.folds import joined_groups, make_folds
from actbench.datasets.leaks import validation_leaks
from actbench.datasets.manifest import Manifest, Split
from actbench.errors import InputError, command
from actbench.protocols.base import EvalSplit, Protocol
from actbench.protocols.registry import register

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset


_SHARE = 1 / 4
_MIN_SHARE = 1 / 8


@register
@dataclass(frozen=True)
class Official(Protocol):
    """Trains on each split's training videos, and scores its test videos."""

    name = "official"
    summary = "The dataset's own splits"

    def split(self, dataset: "Dataset", number: int) -> EvalSplit:
        return EvalSplit([dataset.splits[number]])

    @property
    def marks(self) -> list[str]:
        return []


def validation_split(manifest: Manifest, number: int, share: float = _SHARE) -> Split:
    """Return a split's training videos, and the user's validation side in place of its test side.

    If there is none, about that share of the training videos is held out, by group. Groups that no
    split tests on are taken first, if they hold enough videos.
    """
    given = manifest.splits[number - 1]
    if given.validation:
        leak = next(validation_leaks(manifest, number), None)
        if leak:
            raise InputError(
                f"{leak} Change the split and prepare it again."
                f" `{command('verify', manifest.name)}` names every such pair."
            )
        return Split(given.train, given.validation)
    training_ids = set(given.train)
    groups = joined_groups(manifest.videos)
    tested_groups = {groups[video_id] for split in manifest.splits for video_id in split.test}
    training = [video for video in manifest.videos if video.id in training_ids]
    pool = [video for video in training if groups[video.id] not in tested_groups]
    if len(pool) < _MIN_SHARE * len(training):
        pool = training
    fold_count = max(round(len(pool) / (share * len(training) or 1)), 1)
    if len(pool) == len(training):
        fold_count = max(fold_count, 2)
    held_out = make_folds(pool, fold_count)[0].test
    return Split(tuple(sorted(training_ids.difference(held_out))), held_out)


@register
@dataclass(frozen=True)
class Validation(Protocol):
    """Scores videos that are held out of training and testing, for choosing settings."""

    name = "validation"
    summary = "Your validation side, or a quarter of the training videos, for tuning"
    for_tuning = True

    share: Annotated[
        float, Field(ge=0.05, le=0.5, description="About this share of training is held out")
    ] = added_later(_SHARE)

    def split(self, dataset: "Dataset", number: int) -> EvalSplit:
        return EvalSplit([validation_split(dataset.manifest, number, self.share)])
