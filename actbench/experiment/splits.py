"""A dataset's splits, checked, and validation videos cut from them."""

from actbench.datasets.dataset import Dataset
from actbench.datasets.folds import make_folds
from actbench.datasets.leaks import find_leaks
from actbench.datasets.manifest import Manifest, Split
from actbench.errors import InputError

_SHARE, _MIN_SHARE = 1 / 4, 1 / 8


def validation_split(manifest: Manifest, number: int) -> Split:
    """About a quarter of training, by group. Groups that no split tests on go first."""
    training_ids = set(manifest.splits[number - 1].train)
    tested_ids = {video_id for split in manifest.splits for video_id in split.test}
    tested = {video.group for video in manifest.videos if video.id in tested_ids}
    training = [video for video in manifest.videos if video.id in training_ids]
    pool = [video for video in training if video.group not in tested]
    if len(pool) < _MIN_SHARE * len(training):
        pool = training
    held = make_folds(pool, max(round(len(pool) / (_SHARE * len(training) or 1)), 1))[0].test
    return Split(tuple(sorted(training_ids.difference(held))), held)


def checked_split(dataset: Dataset, number: int, validation: bool) -> Split:
    if number not in dataset.splits:
        choices = ", ".join(map(str, dataset.splits))
        raise InputError(f"{dataset.name} has no split {number}. Choices: {choices}, all.")
    split = validation_split(dataset.manifest, number) if validation else dataset.splits[number]
    if not split.train or not split.test:
        raise InputError(
            f"{dataset.name} has {len(split.train)} training and {len(split.test)}"
            f" {'validation' if validation else 'test'} videos in split {number}."
            " Prepare more videos or groups, or choose another --split."
        )
    if len(dataset.classes) < 2:
        raise InputError(f"{dataset.name} has only the class {dataset.classes[0]}. Add another.")
    # An official split is the benchmark, whatever its flaws. A user's own can be put right.
    if dataset.manifest.own and (leak := next(find_leaks(dataset.manifest, number), None)):
        raise InputError(
            f"{leak} Change the split and prepare it again."
            f" `actbench verify {dataset.name}` names every such pair."
        )
    return split
