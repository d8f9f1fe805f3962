"""What an audit looks at: clips to train on and clips to test on."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from actbench.datasets.dataset import Dataset
from actbench.datasets.folds import footage, joined_groups
from actbench.datasets.leaks import source_in_name
from actbench.datasets.manifest import Manifest, Video
from actbench.errors import InputError, lookup
from actbench.protocols.base import Protocol


@dataclass(frozen=True)
class Item:
    """One clip of a side."""

    name: str
    label: str
    sources: tuple[str, ...]  # all that are known of it, from a group and from its name
    group: str  # the clips of one count once in an interval. It may be a guess
    video: Video | None = None  # None in a list without its videos
    folder_label: str | None = None  # the one that its folder stands for, if it was given another

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes that it is of."""
        return (self.label, self.folder_label) if self.folder_label else (self.label,)


@dataclass(frozen=True)
class Fold:
    train: Sequence[Item]
    test: Sequence[Item]


@dataclass(frozen=True)
class Sides:
    """One split. Most have a single fold."""

    number: int
    title: str
    folds: Sequence[Fold]

    @property
    def videos(self) -> list[Video]:
        items = (item for fold in self.folds for item in (*fold.train, *fold.test))
        return [item.video for item in items if item.video]


def known_sources(file_name: str, group: str | None) -> tuple[str, ...]:
    """Return the group of a clip and the source that its file's name gives, where there are any."""
    return tuple(dict.fromkeys(filter(None, (group, source_in_name(file_name)))))


def _dataset_items(manifest: Manifest) -> dict[str, Item]:
    """Return the clips by id. A group that was guessed from a scene is no proof of a source."""
    groups = joined_groups(manifest.videos)
    stretches = footage(manifest.videos)
    first_ids: dict[Hashable, str] = {}
    items = {}
    for video in manifest.videos:
        sources = known_sources(video.path.name, None if manifest.groups_found else video.group)
        if video.reading.segment:
            # As for `run`, a file is one source unless groups part it, and an overlap always is.
            recording = video.file_hash if manifest.groups_found else stretches[video.id]
            sources += (first_ids.setdefault(recording, video.id),)
        label = manifest.classes[video.label]
        items[video.id] = Item(video.id, label, sources, groups[video.id], video)
    return items


def dataset_sides(
    dataset: Dataset, protocol: Protocol, numbers: Sequence[int] | None
) -> list[Sides]:
    """Return those of a protocol's splits of a dataset, or by default all."""
    items = _dataset_items(dataset.manifest)
    known = {str(number): number for number in protocol.split_numbers(dataset)}
    all_sides = []
    for wanted in numbers or known:
        number = lookup(known, str(wanted), protocol.split_noun)
        split = protocol.split(dataset, number)
        if split.reuses_videos:
            raise InputError(
                f"{protocol.full_name} has every video on both sides in turn, so it has no split to"
                " audit. Audit another protocol."
            )
        folds = [
            Fold([items[each] for each in fold.train], [items[each] for each in fold.test])
            for fold in split.folds
        ]
        title = protocol.split_title(number, split.classes or dataset.classes)
        if not all(fold.train and fold.test for fold in folds):
            raise InputError(f"A side of {title} has no videos. Choose another --split.")
        all_sides.append(Sides(number, title, folds))
    return all_sides
