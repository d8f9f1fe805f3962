"""What an audit looks at: the splits of a dataset, or the one that someone's two lists give."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from actbench._utils.progress import Reporter, pluralise
from actbench.cache.video import Video
from actbench.datasets.dataset import Dataset
from actbench.datasets.folds import footage, joined_groups
from actbench.datasets.leaks import source_in_name
from actbench.datasets.manifest import Manifest
from actbench.errors import InputError, abbreviate, option
from actbench.experiment.splits import protocol_splits
from actbench.protocols.base import Protocol
from actbench.readers.labels.columns import interpret
from actbench.readers.labels.formats import read_foreign_list
from actbench.readers.labels.listing import ROLES, Column, Folders, Listing, joined
from actbench.readers.roles import Roles, folded
from actbench.readers.table import wrap_errors
from actbench.video.clip import AS_SHOWN
from actbench.video.frame_folder import hash_video, video_stamp


@dataclass(frozen=True)
class AuditClip:
    """A clip of a fold. Unlike a dataset's video, it may have no file, or be listed twice."""

    name: str
    label: str
    sources: tuple[str, ...]  # all that are known of it, from a group and from its name
    group: str  # the clips of one count once in an interval. It may be a guess
    video: Video | None = None  # None in a list without its videos
    folder_label: str | None = None  # the one that its folder stands for, if it was given another

    @property
    def origins(self) -> tuple[str, ...]:
        """Its sources and its own name, as two lists may both have a file."""
        return (*self.sources, self.name)

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes that it is of."""
        return (self.label, self.folder_label) if self.folder_label else (self.label,)


@dataclass(frozen=True)
class AuditFold:
    """The clips that one model is trained and tested on."""

    train: Sequence[AuditClip]
    test: Sequence[AuditClip]

    @property
    def clips(self) -> list[AuditClip]:
        """The training clips, and then the test clips."""
        return [*self.train, *self.test]

    @property
    def videos(self) -> list[Video]:
        """Those of all its clips, or of none."""
        return [clip.video for clip in self.clips if clip.video]


@dataclass(frozen=True)
class AuditSplit:
    """One split. Most have a single fold."""

    number: int
    title: str
    folds: Sequence[AuditFold]


def _known_sources(file_name: str, group: str | None) -> tuple[str, ...]:
    """Return the group of a clip and the source that its file's name gives, where there are any."""
    return tuple(dict.fromkeys(filter(None, (group, source_in_name(file_name)))))


def _dataset_clips(manifest: Manifest) -> dict[str, AuditClip]:
    """Return the clips by id. A group that was guessed from a scene is no proof of a source."""
    groups = joined_groups(manifest.videos)
    overlaps = footage(manifest.videos)
    first_ids: dict[Hashable, str] = {}
    clips = {}
    for video in manifest.videos:
        sources = _known_sources(video.path.name, None if manifest.groups_found else video.group)
        if video.reading.segment:
            # As for `run`, a file is one source unless groups part it, and an overlap always is.
            recording = video.file_hash if manifest.groups_found else overlaps[video.id]
            sources += (first_ids.setdefault(recording, video.id),)
        label = manifest.classes[video.label]
        clips[video.id] = AuditClip(video.id, label, sources, groups[video.id], video)
    return clips


def dataset_splits(
    dataset: Dataset, protocol: Protocol, numbers: Sequence[int] | None
) -> list[AuditSplit]:
    """Return those of a protocol's splits of a dataset, or by default all."""
    clips = _dataset_clips(dataset.manifest)
    splits = []
    for split in protocol_splits(dataset, protocol, numbers):
        if split.videos.reuses_videos:
            raise InputError(
                f"{protocol.full_name} has every video on both sides in turn, so it has no split to"
                " audit. Audit another protocol."
            )
        folds = [
            AuditFold([clips[name] for name in fold.train], [clips[name] for name in fold.test])
            for fold in split.videos.folds
        ]
        if not all(fold.train and fold.test for fold in folds):
            raise InputError(
                f"A side of {split.title} has no videos. Leave it out of {option('splits')}."
            )
        splits.append(AuditSplit(split.number, split.title, folds))
    return splits


def _read_list(path: Path, side: str, folders: Folders, roles: Roles) -> Listing:
    """Return a list's rows. Any folders must hold all its videos."""
    listing = read_foreign_list(path, side, folders, roles)
    lacking = [file.written for file in listing.videos if not file.path]
    if lacking and folders.paths:
        raise InputError(
            f"{folders} lacks {pluralise(len(lacking), 'video')} of {path}: {abbreviate(lacking)}."
            " To audit the names alone, leave out the videos."
        )
    return listing


def _as_video(name: str, path: Path) -> Video:
    video = Video(name, 0, "", path, hash_video(path), video_stamp(path))
    return video.read_as(AS_SHOWN)


def _with_folder_labels(train: list[AuditClip], test: list[AuditClip]) -> list[AuditClip]:
    """Return the training clips, with the class of their folder where their label is another.

    That is known where the test list has one folder for each label.
    """

    def folder(clip: AuditClip) -> str:
        return PurePosixPath(clip.name.replace("\\", "/")).parent.name

    pairs = {(folder(clip), clip.label) for clip in test}
    labels = dict(pairs)
    is_one_to_one = len(pairs) == len(labels) == len(set(labels.values()))
    if len(pairs) < 2 or not is_one_to_one:
        return train
    expected = (labels.get(folder(clip), clip.label) for clip in train)
    return [
        clip if label == clip.label else replace(clip, folder_label=label)
        for clip, label in zip(train, expected, strict=True)
    ]


def _label_notes(fold: AuditFold) -> list[str]:
    """Return what is odd about the labels of two lists."""
    odd = [clip.name for clip in fold.train if clip.folder_label]
    if len(odd) == len(fold.train):  # as in UCF101's lists, of which only one has numbers
        return ["The two lists label their classes differently, so folders match them."]
    if odd:
        clips = pluralise(len(odd), "training clip")
        return [
            f"The test list has another label for the folder of {clips}: {abbreviate(odd, 1)}."
            " Each counts as of both classes."
        ]
    untrained = {clip.label for clip in fold.test} - {clip.label for clip in fold.train}
    if untrained:
        return [
            f"No training clip has the label {abbreviate(sorted(untrained))}. Check its spelling."
        ]
    return []


def split_of_lists(
    train: Path, test: Path, folders: Sequence[Path], mapping: Sequence[str], reporter: Reporter
) -> tuple[AuditSplit, list[str]]:
    """Return the split that two lists give, with any videos in `folders`, and notes on it."""
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder.")
    roles = Roles(mapping, ROLES)
    searched = Folders([folder.resolve() for folder in folders])
    lists = [_read_list(train, "train", searched, roles), _read_list(test, "test", searched, roles)]
    listing = joined(lists)
    sides = ["train"] * len(lists[0].videos) + ["test"] * len(lists[1].videos)
    side_column = Column("the lists", sides, is_lists=True)
    listing.columns.append(side_column)
    names = [file.written for file in listing.videos]
    with wrap_errors(Path(f"{train} with {test}"), "lists"):
        columns = interpret(listing, roles)
        labels = columns.label.values
        if not all(labels):
            raise ValueError(f"{names[labels.index('')]} has no label. Give every video one")
        if columns.times and folders:
            raise ValueError("they list segments. Prepare them as a dataset, and audit that")
    roles.check_used(column.name for column in listing.columns)

    groups = columns.group.values if columns.group else [""] * len(names)
    by_side: dict[str, list[AuditClip]] = {"train": [], "test": []}
    rows = zip(sides, listing.videos, names, labels, groups, strict=True)
    for side, file, name, label, group in rows:
        video = _as_video(name, file.path) if file.path else None
        sources = _known_sources(file.parts[-1], folded(group))
        by_side[side].append(AuditClip(name, folded(label), sources, (*sources, name)[0], video))
    fold = AuditFold(_with_folder_labels(by_side["train"], by_side["test"]), by_side["test"])

    reporter.note(f"Classes, from {columns.label.source}: {len(set(labels)):,}.")
    if columns.group:
        reporter.note(f"Groups, from {columns.group.source}.")
    for note in listing.unused_note([columns.label, columns.group, side_column]):
        reporter.note(note)
    return AuditSplit(1, "the lists", [fold]), _label_notes(fold)
