"""A user's own videos: a folder a class, or labelled by a CSV."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path, PurePosixPath

from actbench._utils.progress import Reporter
from actbench.datasets.catalogue import Catalogue, Lists
from actbench.datasets.files import VIDEO_SUFFIXES, is_video, walk_files
from actbench.datasets.labels import read_labels
from actbench.datasets.manifest import Split
from actbench.errors import InputError, some

_SIDES = {"train", "test"}
_SIDE_LIKE = {*_SIDES, "training", "testing", "val", "valid", "validation", "dev", "eval"}


@dataclass(frozen=True)
class _Entry:
    parts: tuple[str, ...]  # its path below the folder
    path: Path | None  # None if it is listed but not there
    label: str = ""
    group: str = ""
    split: str = ""


def _entries(folder: Path, skip: Path | None) -> list[_Entry]:
    depth = len(folder.parts)
    return [_Entry(path.parts[depth:], path) for path in walk_files(folder, skip)]


def _wrapping(videos: Sequence[_Entry]) -> int:
    """How many folders hold everything, as an archive's top folder does, and so name no class."""
    levels = zip(*(entry.parts[:-2] for entry in videos), strict=False)
    shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    return len(shared) - bool(shared and shared[-1].lower() in _SIDES)


def _label_by_folder(videos: Sequence[_Entry]) -> list[_Entry]:
    if loose := [str(entry.path) for entry in videos if len(entry.parts) < 2]:
        raise InputError(
            f"These videos are in no class folder: {some(loose)}."
            " Put each in a folder named for its class, or label them with --labels FILE."
        )
    top = _wrapping(videos)
    sides = {entry.parts[top].lower() for entry in videos}
    if not sides <= _SIDE_LIKE:
        return [replace(entry, label=entry.parts[top]) for entry in videos]
    if not sides <= _SIDES or any(len(entry.parts) < top + 3 for entry in videos):
        raise InputError(
            f"The folders {some(sorted(sides))} look like a split, not like classes."
            " Use train/CLASS and test/CLASS, or give the labels with --labels FILE."
        )
    return [replace(e, label=e.parts[top + 1], split=e.parts[top].lower()) for e in videos]


def _from_folders(folders: Sequence[Path], skip: Path | None, reporter: Reporter) -> list[_Entry]:
    entries, others = [], Counter[str]()
    are_sides = len(folders) > 1 and all(folder.name.lower() in _SIDE_LIKE for folder in folders)
    for folder in folders:
        found = _entries(folder, skip)
        if are_sides:
            found = [replace(entry, parts=(folder.name, *entry.parts)) for entry in found]
        others.update(Path(e.parts[-1]).suffix.lower() for e in found if not is_video(e.parts[-1]))
        if videos := [entry for entry in found if is_video(entry.parts[-1])]:
            entries += _label_by_folder(videos)
    if not entries:
        raise InputError(
            f"No video is in {some(map(str, folders))}."
            f" Their names end in {' '.join(VIDEO_SUFFIXES)}."
        )
    if {entry.split for entry in entries} not in ({""}, _SIDES):
        raise InputError("Give both a train and a test folder with every video in one, or neither.")
    spellings: dict[str, str] = {}
    for label in sorted({entry.label for entry in entries}):
        if (other := spellings.setdefault(_folded([label.strip()]), label)) != label:
            raise InputError(f"Are {other!r} and {label!r} one class or two? Rename a folder.")
    if others:
        kinds = (
            f"{count:,} {suffix or 'with no suffix'}" for suffix, count in others.most_common()
        )
        reporter.note(f"Files passed over, as they are not videos: {some(kinds, 5)}.")
    return list({entry.path: entry for entry in entries}.values())


def _folded(parts: Sequence[str]) -> str:
    """As macOS and Windows compare paths."""
    return unicodedata.normalize("NFC", "/".join(parts)).casefold()


def _parts_below(written: str, folders: Sequence[Path], where: str) -> tuple[str, ...]:
    path = PurePosixPath(written.replace("\\", "/"))
    if path.is_absolute() or Path(written).is_absolute():
        real = Path(written).parent.resolve() / path.name
        for folder in folders:
            if real.is_relative_to(folder):
                return real.relative_to(folder).parts
    elif ".." not in path.parts and path.parts:
        return path.parts
    raise InputError(f"{where}: {written} is not a path below the --from folder.")


def _from_labels(
    folders: Sequence[Path], labels: Path, skip: Path | None, reporter: Reporter
) -> list[_Entry]:
    rows = read_labels(labels)
    files = [entry for folder in folders for entry in _entries(folder, skip)]
    by_path = defaultdict(list)
    for file in files:
        by_path[_folded(file.parts)].append(file)
    listed: dict[tuple[str, ...], tuple[int, _Entry]] = {}
    for row in rows:
        where = f"{labels}, line {row.line}"
        parts = _parts_below(row.video, folders, where)
        near = by_path.get(_folded(parts), [_Entry(parts, None)])
        file, *rivals = [each for each in near if each.parts == parts] or near
        if rivals:
            raise InputError(f"{where}: {row.video} may be {file.path} or {rivals[0].path}.")
        entry = replace(file, label=row.label, group=row.group, split=row.split)
        first_line, first = listed.setdefault(file.parts, (row.line, entry))
        if entry != first:
            raise InputError(
                f"{where}: {row.video} is also on line {first_line}, with other values."
            )
    unlisted = [e for e in files if is_video(e.parts[-1]) and e.parts not in listed]
    if unlisted and any(entry.path for _, entry in listed.values()):
        names = some("/".join(entry.parts) for entry in unlisted)
        reporter.note(f"Videos left out, as {labels.name} does not list them: {names}.")
    return [entry for _, entry in listed.values()]


def _by_id(entries: Sequence[_Entry]) -> dict[str, _Entry]:
    """An id is class/stem. Where that would fit two videos, it holds their paths instead."""
    short = [f"{entry.label}/{PurePosixPath(entry.parts[-1]).stem}" for entry in entries]
    uses, named = Counter(short), dict[str, _Entry]()
    for video_id, entry in zip(short, entries, strict=True):
        if uses[video_id] > 1:
            video_id = "/".join([entry.label, *entry.parts[entry.parts[0] == entry.label :]])
        if (other := named.setdefault(video_id, entry)) is not entry:
            raise InputError(f"{other.path} and {entry.path} would share an id. Rename one.")
        if re.search("[\ud800-\udfff]", str(entry.path)):
            raise InputError(f"The name of {entry.path} is not UTF-8. Rename it.")
    return dict(sorted(named.items()))


def find_own(
    name: str, folders: Sequence[Path], labels: Path | None, skip: Path | None, reporter: Reporter
) -> Catalogue:
    if labels:
        entries = _by_id(_from_labels(folders, labels, skip, reporter))
    else:
        entries = _by_id(_from_folders(folders, skip, reporter))
    classes = tuple(sorted({entry.label for entry in entries.values()}))
    train, test = (
        tuple(video_id for video_id, entry in entries.items() if entry.split == side)
        for side in ("train", "test")
    )
    lists = Lists(
        classes,
        {video_id: entry.group or video_id for video_id, entry in entries.items()},
        (Split(train, test),) if train else (),
        {video_id: entry.label for video_id, entry in entries.items() if "/" in entry.label},
    )
    paths = {video_id: e.path for video_id, e in entries.items() if e.path and e.path.is_file()}
    groups_given = any(entry.group for entry in entries.values())
    return Catalogue(name, lists, paths, tuple(folders), own=True, groups_given=groups_given)
