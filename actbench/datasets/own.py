"""Turns a user's own videos, in class folders or with a labels file, into a catalogue."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from actbench._utils.progress import Reporter, pluralise
from actbench.datasets.catalogue import Catalogue, Lists
from actbench.datasets.manifest import Split
from actbench.errors import InputError, abbreviate, option
from actbench.readers.classes import natural_order
from actbench.readers.contents import VideoFile
from actbench.readers.labels.class_folders import read_class_folders
from actbench.readers.labels.class_list import (
    ClassList,
    check_one_kind,
    read_class_list,
    with_class_names,
)
from actbench.readers.labels.columns import ColumnRoles, Sides, fold_values, interpret, split_sides
from actbench.readers.labels.formats import read_labels
from actbench.readers.labels.listing import ROLES, Column, Folders, Listing
from actbench.readers.labels.segments import read_segments, segments_note
from actbench.readers.roles import IGNORE, SIDES, Roles, folded, map_option
from actbench.readers.table import CELL_BREAK, FAILED_FORMULA, whole_number
from actbench.video.clip import Segment
from actbench.video.frame_folder import is_picture

# As in `sit|eat`, `sit;eat`, `sit,eat`, `['sit', 'eat']`, `{"sit": 1}` and `3 5`.
_SEVERAL_LABELS = re.compile(r'[|;]|,\S|^[\[({].*,.*[\])}]$|^\{".*\}$|^\d+(,? \d+)+$')
_MAX_SPLITS_TOLD = 3

Clips = Mapping[str, list[int]]  # by id, the rows of the listing that name a clip


def find_own(
    name: str,
    folders: Folders,
    labels: Sequence[Path],
    reporter: Reporter,
    *,
    classes: Path | None = None,
    roles: Roles | None = None,
    only: Container[str] | None = None,
) -> Catalogue:
    """Return the catalogue of the videos below some folders, and say how they were understood.

    Args:
        labels: Labels files. With none, the folders name the classes.
        classes: A file that gives the classes their names and order.
        roles: The user's mapping.
        only: The columns of the labels to read, if not all.
    """
    roles = roles or Roles((), ROLES)
    class_list = read_class_list(classes, roles) if classes else None
    try:
        label_level = None
        if labels:
            listing = read_labels(labels, folders, roles)
        else:
            listing, label_level = read_class_folders(folders, roles)
        if labels and only is not None:
            wanted = [column for column in listing.columns if folded(column.name) in only]
            listing = replace(listing, columns=wanted)
        columns = interpret(listing, roles, label_level)
        return _catalogue(name, folders, listing, columns, class_list, roles, reporter)
    except InputError:
        raise
    except ValueError as error:
        what = f"the labels in {abbreviate(map(str, labels))}" if labels else folders
        raise InputError(f"Cannot use {what}: {error}.") from error


def _catalogue(
    name: str,
    folders: Folders,
    listing: Listing,
    columns: ColumnRoles,
    class_list: ClassList | None,
    roles: Roles,
    reporter: Reporter,
) -> Catalogue:
    for column_name in filter(None, (columns.label, columns.split)):
        listing = listing.without_ignored(column_name, roles)
    if class_list:
        listing = with_class_names(listing, columns.label, class_list, roles)
    else:
        check_one_kind(listing, columns.label)
    segments = read_segments(listing, columns.times)
    labels = _checked_values(listing, columns.label, "label")
    groups = _checked_values(listing, columns.group, "group")
    sides = _checked_values(listing, columns.split, "split")
    # Each of several splits has its own lists, which then name a video again.
    may_change_side = columns.split is not None and listing.column(columns.split).is_lists
    fixed = [labels, groups] if may_change_side else [labels, groups, sides]
    rows = _rows_of_clips(listing.videos, segments, fixed)
    clips = _with_ids(rows, listing.videos, labels, sides, segments, folders)
    if not class_list:
        _check_one_label(listing, columns.label)
    present = set(labels)
    order = class_list.names.values() if class_list else natural_order(present)
    classes = tuple(label for label in order if label in present)
    splits, split_note = _splits(listing, columns, clips, roles)
    roles.check_used(column.name for column in listing.columns)
    _report(listing, columns, classes, split_note, segments, reporter)

    row_of = {video_id: rows[0] for video_id, rows in clips.items()}
    lists = Lists(
        classes=classes,
        groups={video_id: groups[row] or video_id for video_id, row in row_of.items()},
        splits=splits,
        slashed_classes={
            video_id: labels[row] for video_id, row in row_of.items() if "/" in labels[row]
        },
    )
    paths = {video_id: listing.videos[row].path for video_id, row in row_of.items()}
    cut = {video_id: segment for video_id, row in row_of.items() if (segment := segments[row])}
    return Catalogue(
        name,
        lists,
        {video_id: path for video_id, path in paths.items() if path and path.exists()},
        tuple(folders.paths),
        own=True,
        groups_given=bool(columns.group),
        group_column=columns.group,
        segments=cut,
        places={
            video_id: listing.videos[row_of[video_id]].place
            for video_id in sorted(cut, key=row_of.__getitem__)
        },
    )


def _report(
    listing: Listing,
    columns: ColumnRoles,
    classes: Sequence[str],
    split_note: str,
    segments: Sequence[Segment | None],
    reporter: Reporter,
) -> None:
    """Say what was understood, and what is unused."""
    files = {video.path for video in listing.videos if video.path and not video.frames}
    if stacks := [path for path in files if is_picture(path.name)]:
        reporter.note(f"Pictures of several pages are videos: {pluralise(len(stacks), 'file')}.")
    for note in listing.notes:
        reporter.note(note)
    source = listing.column(columns.label).source
    reporter.note(f"Classes, from {source}: {abbreviate(classes, 12)}.")
    reporter.note(split_note)
    if columns.group:
        groups = listing.column(columns.group)
        names = abbreviate(natural_order(groups.distinct), 5)
        reporter.note(f"Groups, from {groups.source}: {names}.")
    used = [columns.label, columns.split, columns.group]
    if columns.times:
        reporter.note(segments_note(columns.times, segments))
        used += [columns.times.start, columns.times.end]
    others = [column for column in listing.columns if column.name not in used and column.distinct]
    if unused := [*(column.title for column in others), *listing.unused]:
        reporter.note(f"Unused: {'; '.join(unused)}.")


# Cells


def _checked_values(listing: Listing, name: str | None, role: str) -> list[str]:
    """Return a column's checked values, with one Unicode spelling for each name.

    A name that is spelt in only one way stays so, which keeps the ids of prepared datasets.
    """
    if name is None:
        return [""] * len(listing.videos)
    values = listing.column(name).values
    spellings: dict[object, dict[str, VideoFile]] = defaultdict(dict)
    for value, video in zip(values, listing.videos, strict=True):
        _check_cell(value, role, video, name)
        number = whole_number(value) if role == "label" or "." in value else None
        loosely = folded(unicodedata.normalize("NFKC", value)).rstrip(".")
        key = loosely if number is None else str(number)
        spellings[key].setdefault(value, video)
    if role == "split":
        return values
    unified = {}
    for places in spellings.values():
        first, *others = places
        composed = unicodedata.normalize("NFC", first)
        for other in others:
            if unicodedata.normalize("NFC", other) != composed:
                raise ValueError(
                    f"{places[other].place} has the {role} {other!r}, and {places[first].place}"
                    f" has {first!r}. Spell them alike, or make them clearly different"
                )
        unified.update(dict.fromkeys(places, composed if others else first))
    return [unified[value] for value in values]


def _check_cell(value: str, role: str, video: VideoFile, column_name: str) -> None:
    if not value:
        remedy = "" if role == "label" else f", or give {map_option(column_name, IGNORE)}"
        raise ValueError(f"{video.place} has no {role}. Give every video one{remedy}")
    if value == FAILED_FORMULA:
        raise ValueError(f"{video.place} has a formula that failed, in place of a {role}")
    if video.line and re.search(f"[\r\n{CELL_BREAK}]", value):
        raise ValueError(f"{video.place} ends a cell of several lines. Look for a stray quote")
    if video.line and re.search("[\0-\x1f\ud800-\udfff]", value):
        raise ValueError(f"{video.place} has a control character in a cell")


def _check_one_label(listing: Listing, name: str) -> None:
    """Raise for a cell that lists several classes. A name may hold a comma and a space."""
    column = listing.column(name)
    if column.is_level:
        return
    labels = set(column.distinct)
    for value, video in zip(column.values, listing.videos, strict=True):
        joins_labels = ", " in value and not labels.isdisjoint(value.split(", "))
        if joins_labels or _SEVERAL_LABELS.search(value):
            raise ValueError(
                f"{video.place} has several labels, {value[:60]!r}, and a video has one class."
                " Keep one, or give each its own row with a start and an end. If that is the name"
                f" of one class, list the classes in a file, and give it to {option('classes')}"
            )


# Clips and their ids


def _rows_of_clips(
    videos: Sequence[VideoFile], segments: Sequence[Segment | None], fixed: Sequence[list[str]]
) -> list[list[int]]:
    """Return the rows of each clip. A row may be repeated, with the same `fixed` values."""
    by_clip: dict[object, list[int]] = defaultdict(list)
    for row, (video, segment) in enumerate(zip(videos, segments, strict=True)):
        rows = by_clip[video.folder, video.parts, segment]
        rows.append(row)
        if any(values[row] != values[rows[0]] for values in fixed):
            raise ValueError(
                f"{video.place}: {'/'.join(video.parts)} is also on {videos[rows[0]].place},"
                " with other values"
            )
    return list(by_clip.values())


def _with_ids(
    rows_of_clips: Sequence[list[int]],
    videos: Sequence[VideoFile],
    labels: Sequence[str],
    sides: Sequence[str],
    segments: Sequence[Segment | None],
    folders: Folders,
) -> Clips:
    """Return the clips by id: class/stem, or the class and the path where two would share it."""
    files = {
        (label, video.folder, video.parts): f"{label}/{video.stem}"
        for label, video in zip(labels, videos, strict=True)
    }
    id_uses = Counter(files.values())
    path_uses = Counter((label, parts) for label, _, parts in files)
    clips: dict[str, list[int]] = {}
    for rows in rows_of_clips:
        row = rows[0]
        file = videos[row]
        label = labels[row]
        video_id = files[label, file.folder, file.parts]
        if id_uses[video_id] > 1:
            parts = file.parts
            source = folders.names.get(file.folder, "")
            source_is_side = source != "" and source == sides[row]
            if source_is_side or path_uses[label, parts] > 1:
                parts = (source, *parts)
            if parts[0] == label:
                parts = parts[1:]
            video_id = "/".join([label, *parts])
        if segments[row]:
            video_id += f"@{segments[row]}"
        if video_id in clips:
            other = videos[clips[video_id][0]]
            raise InputError(f"{other.path} and {file.path} would share an id. Rename one.")
        if re.search("[\ud800-\udfff]", str(file.path)):
            raise InputError(f"The name of {file.path} is not UTF-8. Rename it.")
        clips[video_id] = rows
    return dict(sorted(clips.items()))


# Splits


def _splits(
    listing: Listing, columns: ColumnRoles, clips: Clips, roles: Roles
) -> tuple[tuple[Split, ...], str]:
    """Return the user's splits, and what to say about them."""
    if columns.split is None:
        return (), "Split: none is given, so folds are made."
    column = listing.column(columns.split)
    if columns.is_folds:
        folds = fold_values(column, roles)
        every_sides = [
            {"train": sorted(set(column.distinct) - {fold}), "val": [], "test": [fold]}
            for fold in folds
        ]
        splits = tuple(_split(listing, column, clips, sides) for sides in every_sides)
        return splits, f"Split, from {column.source}: {abbreviate(folds, 10)} are tested in turn."

    every_sides = [_joining_copies(column, clips, sides) for sides in split_sides(column, roles)]
    splits = tuple(_split(listing, column, clips, sides) for sides in every_sides)
    sentences = [
        f"Split{f' {number}' if len(splits) > 1 else ''}, from {column.source}:"
        f" {_sizes(split, sides)}."
        for number, (split, sides) in enumerate(zip(splits, every_sides, strict=True), 1)
    ]
    if len(splits) > _MAX_SPLITS_TOLD:
        sentences[_MAX_SPLITS_TOLD:] = [f"There are {len(splits):,} such splits."]
    return splits, "\n".join(sentences)


def _rows_with(column: Column, clips: Clips, values: Sequence[str]) -> dict[str, int]:
    """Return the clips that have one of the values, each with a row that says so."""
    wanted = set(values)
    return {
        video_id: row
        for video_id, rows in clips.items()
        for row in rows
        if column.values[row] in wanted
    }


def _joining_copies(column: Column, clips: Clips, sides: Sides) -> Sides:
    """Take `val` for the test side if it is a copy of `test`, as SlowFast wants both files."""
    val, test = (_rows_with(column, clips, sides[side]).keys() for side in ("val", "test"))
    return sides | {"val": [], "test": sides["val"] + sides["test"]} if val == test else sides


def _split(listing: Listing, column: Column, clips: Clips, sides: Sides) -> Split:
    """Return one split. No video may be on two of its sides."""
    train, val, test = (_rows_with(column, clips, sides[side]) for side in SIDES)
    for one, other in ((train, val), (train, test), (val, test)):
        if shared := one.keys() & other.keys():
            first, second = (listing.videos[side[min(shared)]] for side in (one, other))
            raise ValueError(
                f"{'/'.join(first.parts)} is on {first.place} and on {second.place},"
                " which are two sides of a split"
            )
    return Split(train=tuple(train), test=tuple(test), validation=tuple(val))


def _sizes(split: Split, sides: Sides) -> str:
    text = f"{pluralise(len(split.train), 'video')} for training ({abbreviate(sides['train'])}),"
    if split.validation:
        text += f" {len(split.validation):,} for validation ({abbreviate(sides['val'])}),"
    return f"{text} and {len(split.test):,} for testing ({abbreviate(sides['test'])})"
