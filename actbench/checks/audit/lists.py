"""Reads someone else's pair of lists, whose paths may be those of another machine."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from actbench._utils.progress import Reporter, pluralise
from actbench.checks.audit.sides import Fold, Item, Sides, known_sources
from actbench.datasets.manifest import Video
from actbench.errors import InputError, abbreviate
from actbench.readers import csv_io
from actbench.readers.contents import VideoFile
from actbench.readers.labels.columns import interpret
from actbench.readers.labels.labels import joined, read_table
from actbench.readers.labels.listing import ROLES, Column, Folders, Listing
from actbench.readers.labels.matching import VideoIndex, of_side
from actbench.readers.roles import Roles, folded
from actbench.video.clip import AS_SHOWN
from actbench.video.frame_folder import hash_video, video_stamp

_SIDE_COLUMN = "the lists"
_NAME_COLUMN = "as written"


def _find(written: str, line: int, side: str, index: VideoIndex) -> VideoFile:
    """Return the file that fits most of the end of a path, or else the path alone."""
    if not written:
        raise ValueError(f"line {line} has no video. Give every row one")
    unfound = VideoFile(None, PurePosixPath(written.replace("\\", "/")).parts)
    file, *rivals = of_side(index.like(written), side, index.folders) or [unfound]
    if rivals:
        raise ValueError(f"line {line}: {written} may be {file.path} or {rivals[0].path}")
    return replace(file, line=line)


def _read(path: Path, side: str, index: VideoIndex, roles: Roles) -> Listing:
    with csv_io.reading(path, "list", allow_json=True) as text:
        table = read_table(path, text, index, roles)
        rows = zip(table.videos, table.lines, strict=True)
        files = [_find(written, line, side, index) for written, line in rows]
    lacking = [name for name, file in zip(table.videos, files, strict=True) if not file.path]
    if lacking and index.folders.paths:
        raise InputError(
            f"{index.folders} lacks {pluralise(len(lacking), 'video')} of {path}:"
            f" {abbreviate(lacking)}."
            " To audit the names alone, leave out the videos."
        )
    sides = Column(_SIDE_COLUMN, [side] * len(files), is_lists=True)
    names = Column(_NAME_COLUMN, table.videos)
    return Listing(files, [*table.columns, sides, names], table.unused, table.notes)


def _as_video(name: str, path: Path) -> Video:
    video = Video(name, 0, "", path, hash_video(path), video_stamp(path))
    return video.read_as(AS_SHOWN)


def _with_folder_labels(train: list[Item], test: list[Item]) -> list[Item]:
    """Return the training clips, with the class of their folder where their label is another.

    That is known where the test list has one folder for each label.
    """

    def folder(item: Item) -> str:
        return PurePosixPath(item.name.replace("\\", "/")).parent.name

    pairs = {(folder(item), item.label) for item in test}
    labels = dict(pairs)
    if not 1 < len(pairs) == len(labels) == len(set(labels.values())):
        return train
    expected = (labels.get(folder(item), item.label) for item in train)
    return [
        item if label == item.label else replace(item, folder_label=label)
        for item, label in zip(train, expected, strict=True)
    ]


def _label_notes(fold: Fold) -> list[str]:
    """Return what is odd about the labels of two lists."""
    odd = [item.name for item in fold.train if item.folder_label]
    if len(odd) == len(fold.train):  # as in UCF101's lists, of which only one has numbers
        return ["The two lists label their classes differently, so folders match them."]
    if odd:
        return [
            "The test list has another label for the folder of"
            f" {pluralise(len(odd), 'training clip')}:"
            f" {abbreviate(odd, 1)}. Each counts as of both classes."
        ]
    untrained = {item.label for item in fold.test} - {item.label for item in fold.train}
    if untrained:
        return [
            f"No training clip has the label {abbreviate(sorted(untrained))}. Check its spelling."
        ]
    return []


def list_sides(
    train: Path, test: Path, folders: Sequence[Path], mapping: Sequence[str], reporter: Reporter
) -> tuple[Sides, list[str]]:
    """Return the split that two lists give, with any videos in `folders`, and notes on it."""
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder.")
    roles = Roles(mapping, ROLES)
    index = VideoIndex(Folders([folder.resolve() for folder in folders]))
    listing = joined([_read(train, "train", index, roles), _read(test, "test", index, roles)])
    names = listing.column(_NAME_COLUMN).values
    listing = replace(listing, columns=[c for c in listing.columns if c.name != _NAME_COLUMN])
    with csv_io.wrap_errors(Path(f"{train} with {test}"), "lists"):
        meaning = interpret(listing, roles)
        labels = listing.column(meaning.label).values
        if not all(labels):
            raise ValueError(f"{names[labels.index('')]} has no label. Give every video one")
        if meaning.times and folders:
            raise ValueError("they list segments. Prepare them as a dataset, and audit that")
    roles.check_used(column.name for column in listing.columns)

    groups = listing.column(meaning.group).values if meaning.group else [""] * len(names)
    by_side: dict[str, list[Item]] = {"train": [], "test": []}
    rows = zip(
        listing.column(_SIDE_COLUMN).values, listing.videos, names, labels, groups, strict=True
    )
    for side, file, name, label, group in rows:
        video = _as_video(name, file.path) if file.path else None
        sources = known_sources(file.parts[-1], folded(group))
        by_side[side].append(Item(name, folded(label), sources, (*sources, name)[0], video))
    fold = Fold(_with_folder_labels(by_side["train"], by_side["test"]), by_side["test"])

    reporter.note(f"Classes, from {listing.column(meaning.label).source}: {len(set(labels)):,}.")
    if meaning.group:
        reporter.note(f"Groups, from {listing.column(meaning.group).source}.")
    used = (meaning.label, meaning.group, _SIDE_COLUMN)
    unused = [c.title for c in listing.columns if c.name not in used and c.distinct]
    if unused or listing.unused:
        reporter.note(f"Unused: {'; '.join([*unused, *listing.unused])}.")
    return Sides(1, "the lists", [fold]), _label_notes(fold)
