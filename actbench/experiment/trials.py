"""The videos that a run trains on and is scored on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from actbench._utils.records import digest
from actbench.datasets.dataset import Dataset
from actbench.datasets.folds import make_folds
from actbench.datasets.manifest import Split
from actbench.errors import InputError, lookup
from actbench.experiment.protocols import MAX_CLASSES, Pairs
from actbench.experiment.runs import Provenance, Record, RunConfig
from actbench.experiment.splits import checked_split


@dataclass(frozen=True)
class EvalSplit:
    """A split, or all the folds of a pair of classes. Each test video is scored once."""

    dataset: Dataset  # with only the classes that take part
    number: int
    folds: tuple[Split, ...]
    padded_frames: tuple[int, ...] = ()  # by label

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(video_id for fold in self.folds for video_id in fold.test)

    @property
    def digest(self) -> str:
        digests = [fold.digest for fold in self.folds]
        return digest(digests) if len(digests) > 1 else digests[0]

    def record(
        self, setup: RunConfig, name: str, control: bool, seed: int, made: Provenance
    ) -> Record:
        manifest, videos = self.dataset.manifest, [self.dataset.videos[each] for each in self.ids]
        return Record(
            setup=setup,
            name=name,
            control=control,
            partial=manifest.partial,
            generated=manifest.generated,
            split=self.number,
            split_digest=self.digest,
            seed=seed,
            provenance=made,
            classes=manifest.classes,
            training_ids=self.folds[0].train,
            ids=self.ids,
            labels=tuple(video.label for video in videos),
            excluded=tuple(each.video.id for each in manifest.excluded),
            groups=tuple(video.group for video in videos),
        )


def split_trials(
    dataset: Dataset, numbers: Sequence[int] | None, validation: bool
) -> list[EvalSplit]:
    return [
        EvalSplit(dataset, number, (checked_split(dataset, number, validation),))
        for number in numbers or dataset.splits
    ]


def pair_trial(whole: Dataset, number: int, classes: Sequence[str], protocol: Pairs) -> EvalSplit:
    dataset = whole.only(classes)
    shuffled = sorted(dataset.manifest.videos, key=lambda video: digest([protocol.seed, video.id]))
    by_label = [[video for video in shuffled if video.label == label] for label in range(2)]
    videos = [video for each in by_label for video in each[: min(map(len, by_label))]]
    if not protocol.grouped:
        videos = [replace(video, group=video.id) for video in videos]
    folds = tuple(f for f in make_folds(videos, protocol.folds, protocol.seed) if f.test)
    if not folds or any(len({dataset.videos[i].label for i in f.train}) < 2 for f in folds):
        raise InputError(
            f"{' and '.join(classes)} cannot be cut into folds that all train on both."
            " Each class needs videos from at least 2 source groups."
        )
    longest = tuple(max(video.frames or 0 for video in each) for each in by_label)
    return EvalSplit(dataset, number, folds, longest if protocol.padded else ())


def pair_trials(
    dataset: Dataset, numbers: Sequence[int] | None, protocol: Pairs
) -> list[EvalSplit]:
    for name in protocol.classes:
        lookup(dict.fromkeys(dataset.classes), name, f"{dataset.name} class")
    if not 2 <= len(classes := protocol.classes or sorted(dataset.classes)) <= MAX_CLASSES:
        raise InputError(f"Pairs are made of 2 to {MAX_CLASSES} classes, not {len(classes):,}.")
    pairs = dict(enumerate(combinations(classes, 2), 1))
    if unknown := set(numbers or ()).difference(pairs):
        raise InputError(f"There is no pair {min(unknown)}. They run from 1 to {len(pairs)}.")
    return [pair_trial(dataset, number, pairs[number], protocol) for number in numbers or pairs]
