"""Turns a user's own videos, in class folders or with a labels file, into a catalogue."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from actbench._utils.progress import Reporter, pluralise
from actbench.datasets.catalogue import Catalogue, Lists
from actbench.datasets.manifest import Split
from actbench.errors import InputError, abbreviate
from actbench.readers.contents import VideoFile
from actbench.readers.labels.class_folders import read_class_folders
from actbench.readers.labels.class_list import ClassList, read_class_list
from actbench.readers.labels.class_numbers import check_one_kind, with_class_names
from actbench.readers.labels.columns import Meaning, interpret
from actbench.readers.labels.given_splits import given_folds, given_splits
from actbench.readers.labels.labels import read_labels
from actbench.readers.labels.listing import ROLES, Folders, Listing
from actbench.readers.labels.segments import read_segments, segments_note
from actbench.readers.labels.sides import in_order
from actbench.readers.number_cells import whole_number
from actbench.readers.roles import IGNORE, Roles, folded, map_option
from actbench.video.clip import Segment
from actbench.video.frame_folder import is_picture

# As in `sit|eat`, `sit;eat`, `sit,eat`, `['sit', 'eat']` and `3 5`.
_SEVERAL_LABELS = re.compile(r"[|;]|,\S|^[\[({].*,.*[\])}]$|^\d+(,? \d+)+$")


@dataclass(frozen=True)
class _Entry:
    file: VideoFile
    label: str
    group: str
    side: str  # its first value in the split column
    segment: Segment | None
    rows: dict[str, VideoFile] = field(default_factory=dict)  # by each such value


def _check_cell(value: str, role: str, video: VideoFile, column_name: str) -> None:
    if not value:
        remedy = "" if role == "label" else f", or give {map_option(column_name, IGNORE)}"
        raise ValueError(f"{video.place} has no {role}. Give every video one{remedy}")
    if video.line and re.search("[\r\n]", value):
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
                " of one class, list the classes in a file, and give it to --classes"
            )


def _values(listing: Listing, name: str | None, role: str) -> list[str]:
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


def _entries(
    listing: Listing, meaning: Meaning, segments: Sequence[Segment | None]
) -> list[_Entry]:
    """Return an entry for each video. A row may be repeated, but not contradicted."""
    labels = _values(listing, meaning.label, "label")
    groups = _values(listing, meaning.group, "group")
    sides = _values(listing, meaning.split, "split")
    # Each of several splits has its own lists, which then name a video again.
    may_recur = meaning.split is not None and listing.column(meaning.split).is_lists
    entries: dict[object, _Entry] = {}
    for entry in map(_Entry, listing.videos, labels, groups, sides, segments):
        first = entries.setdefault((entry.file.folder, entry.file.parts, entry.segment), entry)
        is_other_side = entry.side != first.side and not may_recur
        if is_other_side or (entry.label, entry.group) != (first.label, first.group):
            raise ValueError(
                f"{entry.file.place}: {'/'.join(entry.file.parts)} is also on {first.file.place},"
                " with other values"
            )
        first.rows.setdefault(entry.side, entry.file)
    return list(entries.values())


def _by_id(entries: Sequence[_Entry], folders: Folders) -> dict[str, _Entry]:
    """Return the entries by id: class/stem, or the class and the path where two would share it."""
    short = [f"{entry.label}/{entry.file.stem}" for entry in entries]
    files = {(entry.label, entry.file.folder, entry.file.parts): entry for entry in entries}
    uses = Counter(f"{entry.label}/{entry.file.stem}" for entry in files.values())
    path_uses = Counter((label, parts) for label, _, parts in files)
    named: dict[str, _Entry] = {}
    for video_id, entry in zip(short, entries, strict=True):
        file = entry.file
        if uses[video_id] > 1:
            parts = file.parts
            source = folders.names.get(file.folder, "")
            if entry.side == source != "" or path_uses[entry.label, parts] > 1:
                parts = (source, *parts)
            if parts[0] == entry.label:
                parts = parts[1:]
            video_id = "/".join([entry.label, *parts])
        if entry.segment:
            video_id += f"@{entry.segment}"
        other = named.setdefault(video_id, entry)
        if other is not entry:
            raise InputError(f"{other.file.path} and {file.path} would share an id. Rename one.")
        if re.search("[\ud800-\udfff]", str(file.path)):
            raise InputError(f"The name of {file.path} is not UTF-8. Rename it.")
    return dict(sorted(named.items()))


def _splits(
    listing: Listing, meaning: Meaning, entries: dict[str, _Entry], roles: Roles
) -> tuple[tuple[Split, ...], str]:
    """Return the user's splits, and a sentence about them."""
    if meaning.split is None:
        return (), "Split: none is given, so folds are made."
    rows = {video_id: entry.rows for video_id, entry in entries.items()}
    make = given_folds if meaning.is_folds else given_splits
    return make(listing.column(meaning.split), rows, roles)


def _catalogue(
    name: str,
    folders: Folders,
    listing: Listing,
    meaning: Meaning,
    class_list: ClassList | None,
    roles: Roles,
    reporter: Reporter,
) -> Catalogue:
    for column_name in filter(None, (meaning.label, meaning.split)):
        listing = listing.without_ignored(column_name, roles)
    if class_list:
        listing = with_class_names(listing, meaning.label, class_list, roles)
    else:
        check_one_kind(listing, meaning.label)
    segments = read_segments(listing, meaning.times)
    entries = _by_id(_entries(listing, meaning, segments), folders)
    if not class_list:
        _check_one_label(listing, meaning.label)
    labels = {entry.label for entry in entries.values()}
    order = class_list.names.values() if class_list else in_order(list(labels))
    classes = tuple(each for each in order if each in labels)
    splits, split_note = _splits(listing, meaning, entries, roles)
    roles.check_used(column.name for column in listing.columns)

    for note in listing.notes:
        reporter.note(note)
    source = listing.column(meaning.label).source
    reporter.note(f"Classes, from {source}: {abbreviate(classes, 12)}.")
    reporter.note(split_note)
    if meaning.group:
        groups = in_order(list({entry.group for entry in entries.values()}))
        reporter.note(
            f"Groups, from {listing.column(meaning.group).source}: {abbreviate(groups, 5)}."
        )
    used = [meaning.label, meaning.split, meaning.group]
    if meaning.times:
        reporter.note(segments_note(meaning.times, segments))
        used += [meaning.times.start, meaning.times.end]
    unused = [c.title for c in listing.columns if c.name not in used and c.distinct]
    if unused or listing.unused:
        reporter.note(f"Unused: {'; '.join([*unused, *listing.unused])}.")

    lists = Lists(
        classes=classes,
        groups={video_id: entry.group or video_id for video_id, entry in entries.items()},
        splits=splits,
        slashed_classes={each: e.label for each, e in entries.items() if "/" in e.label},
    )
    listed = {video_id: entry.file.path for video_id, entry in entries.items()}
    paths = {video_id: path for video_id, path in listed.items() if path and path.exists()}
    return Catalogue(
        name,
        lists,
        paths,
        tuple(folders.paths),
        own=True,
        groups_given=bool(meaning.group),
        group_column=meaning.group,
        segments={each: entry.segment for each, entry in entries.items() if entry.segment},
        places={each: entry.file.place for each, entry in entries.items() if entry.segment},
    )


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
        roles: The user's `--map` options.
        only: The columns of the labels to read, if not all.
    """
    roles = roles or Roles((), ROLES)
    class_list = read_class_list(classes) if classes else None
    try:
        label_level = None
        if labels:
            listing = read_labels(labels, folders, roles)
        else:
            listing, label_level = read_class_folders(folders, roles)
        if labels and only is not None:
            listing = replace(
                listing, columns=[c for c in listing.columns if folded(c.name) in only]
            )
        files = {video.path for video in listing.videos if video.path and not video.frames}
        if stacks := [path for path in files if is_picture(path.name)]:
            reporter.note(
                f"Pictures of several pages are videos: {pluralise(len(stacks), 'file')}."
            )
        meaning = interpret(listing, roles, label_level)
        return _catalogue(name, folders, listing, meaning, class_list, roles, reporter)
    except InputError:
        raise
    except ValueError as error:
        what = f"the labels in {abbreviate(map(str, labels))}" if labels else folders
        raise InputError(f"Cannot use {what}: {error}.") from error
