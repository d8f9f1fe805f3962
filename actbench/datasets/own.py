"""Turns a user's own videos, in class folders or with a labels file, into a catalogue."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from actbench._utils import csv_io
from actbench._utils.number_cells import whole_number
from actbench._utils.progress import Reporter, counted
from actbench._utils.roles import IGNORE, Roles, folded, map_option
from actbench.datasets.catalogue import Catalogue, Lists
from actbench.datasets.class_folders import read_class_folders
from actbench.datasets.columns import Meaning, interpret
from actbench.datasets.labels import read_labels
from actbench.datasets.listing import ROLES, Folders, Listing, VideoFile
from actbench.datasets.manifest import Split
from actbench.datasets.sides import fold_values, in_order, tested_values
from actbench.errors import InputError, some


@dataclass(frozen=True)
class _Entry:
    file: VideoFile
    label: str
    group: str
    side: str  # its value in the split column


def _check_cell(value: str, role: str, video: VideoFile, column_name: str) -> None:
    if not value:
        remedy = "" if role == "label" else f", or give {map_option(column_name, IGNORE)}"
        raise ValueError(f"{video.place} has no {role}. Give every video one{remedy}")
    if video.line and re.search("[\r\n]", value):
        raise ValueError(f"{video.place} ends a cell of several lines. Look for a stray quote")
    if video.line and re.search("[\0-\x1f]", value):
        raise ValueError(f"{video.place} has a control character in a cell")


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
        key = folded(value) if number is None else str(number)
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


def _entries(listing: Listing, meaning: Meaning) -> list[_Entry]:
    """Return an entry for each video. A row may be repeated, but not contradicted."""
    labels = _values(listing, meaning.label, "label")
    groups = _values(listing, meaning.group, "group")
    sides = _values(listing, meaning.split, "split")
    entries: dict[object, _Entry] = {}
    for entry in map(_Entry, listing.videos, labels, groups, sides):
        first = entries.setdefault((entry.file.folder, entry.file.parts), entry)
        if (entry.label, entry.group, entry.side) != (first.label, first.group, first.side):
            raise ValueError(
                f"{entry.file.place}: {'/'.join(entry.file.parts)} is also on {first.file.place},"
                " with other values"
            )
    return list(entries.values())


def _by_id(entries: Sequence[_Entry], folders: Folders) -> dict[str, _Entry]:
    """Return the entries by id: class/stem, or the class and the path where two would share it."""
    short = [f"{entry.label}/{PurePosixPath(entry.file.parts[-1]).stem}" for entry in entries]
    uses = Counter(short)
    path_uses = Counter((entry.label, entry.file.parts) for entry in entries)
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
    column = listing.column(meaning.split)
    if meaning.is_folds:
        tests = [{value} for value in fold_values(column, roles)]
    else:
        tests = [tested_values(column, roles)]
    splits = tuple(
        Split(
            train=tuple(each for each, entry in entries.items() if entry.side not in tested),
            test=tuple(each for each, entry in entries.items() if entry.side in tested),
        )
        for tested in tests
    )
    if meaning.is_folds:
        how = f"{some((min(tested) for tested in tests), 10)} are tested in turn"
    else:
        trained = [value for value in column.distinct if value not in tests[0]]
        how = (
            f"{counted(len(splits[0].train), 'video')} for training ({some(trained)}),"
            f" and {len(splits[0].test):,} for testing ({some(sorted(tests[0]))})"
        )
    return splits, f"Split, from {column.source}: {how}."


def _catalogue(
    name: str,
    folders: Folders,
    listing: Listing,
    meaning: Meaning,
    roles: Roles,
    reporter: Reporter,
) -> Catalogue:
    for column_name in filter(None, (meaning.label, meaning.split)):
        listing = listing.without_ignored(column_name, roles)
    entries = _by_id(_entries(listing, meaning), folders)
    classes = tuple(in_order(list({entry.label for entry in entries.values()})))
    splits, split_note = _splits(listing, meaning, entries, roles)
    roles.check_used(column.name for column in listing.columns)

    source = listing.column(meaning.label).source
    reporter.note(f"Classes, from {source}: {some(classes, 12)}.")
    reporter.note(split_note)
    if meaning.group:
        groups = in_order(list({entry.group for entry in entries.values()}))
        reporter.note(f"Groups, from {listing.column(meaning.group).source}: {some(groups, 5)}.")
    used = (meaning.label, meaning.split, meaning.group)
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
    paths = {video_id: path for video_id, path in listed.items() if path and path.is_file()}
    return Catalogue(
        name, lists, paths, tuple(folders.paths), own=True, groups_given=bool(meaning.group)
    )


def find_own(
    name: str,
    paths: Sequence[Path],
    labels: Path | None,
    skip: Path | None,
    reporter: Reporter,
    *,
    roles: Roles | None = None,
    archives: Mapping[Path, Path] | None = None,
    only: Container[str] | None = None,
) -> Catalogue:
    """Return the catalogue of the videos below some folders, and say how they were understood.

    Args:
        labels: A labels file. Without one, the folders name the classes.
        skip: A folder not to look into.
        roles: The user's `--map` options.
        archives: The archive that each unpacked folder came from.
        only: The columns of the labels file to read, if not all.
    """
    folders = Folders(paths, skip, archives or {})
    roles = roles or Roles((), ROLES)
    if labels:
        with csv_io.reading(labels, "labels") as text:
            listing = read_labels(text, folders, roles)
            if only is not None:
                columns = [column for column in listing.columns if folded(column.name) in only]
                listing = replace(listing, columns=columns)
            return _catalogue(name, folders, listing, interpret(listing, roles), roles, reporter)
    try:
        listing, label_level = read_class_folders(folders, roles)
        meaning = interpret(listing, roles, label_level)
        return _catalogue(name, folders, listing, meaning, roles, reporter)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"Cannot use {folders}: {error}.") from error
