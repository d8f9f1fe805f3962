"""How a dataset has changed: at the last `prepare`, and in its videos and labels since."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

from actbench._utils.progress import pluralise
from actbench.cache.video import Video
from actbench.datasets.catalogue import Catalogue
from actbench.datasets.folds import fold_numbers
from actbench.datasets.locate import read_again
from actbench.datasets.manifest import Manifest, Split
from actbench.errors import InputError, VideoError, abbreviate, command
from actbench.readers.files import Contents
from actbench.workspace import Workspace

_CHANGES_SHOWN = 3


def previous_versions(before: Manifest, videos: Sequence[Video]) -> dict[str, Video]:
    """Return what each video was, by its id now. One that has a new id is known by its content."""
    ids = {video.id for video in videos}
    by_id = {video.id: video for video in before.videos}
    by_content = {v.content: v for v in before.videos if v.id not in ids}
    found = {video.id: by_id.get(video.id) or by_content.get(video.content) for video in videos}
    return {video_id: old for video_id, old in found.items() if old}


def _sides(split: Split) -> dict[str, str]:
    sides = {"training": split.train, "validation": split.validation, "test": split.test}
    return {video_id: side for side, ids in sides.items() for video_id in ids}


@dataclass(frozen=True)
class _Diff:
    """The differences between two versions of a dataset."""

    before: Manifest
    now: Manifest
    previous: dict[str, Video]  # what each video was, by its id now

    @cached_property
    def pairs(self) -> list[tuple[Video, Video]]:
        """Each video that both have, as it was and as it is."""
        return [(self.previous[v.id], v) for v in self.now.videos if v.id in self.previous]

    def added(self) -> list[str]:
        return [video.id for video in self.now.videos if video.id not in self.previous]

    def removed(self) -> list[str]:
        kept = {old.id for old, _ in self.pairs}
        return [video.id for video in self.before.videos if video.id not in kept]

    def relabelled(self) -> Iterator[tuple[Video, Video]]:
        for old, new in self.pairs:
            if self.before.classes[old.label] != self.now.classes[new.label]:
                yield old, new

    def regrouped(self) -> Iterator[Video]:
        """Yield the videos that have others in their group. A group may change its name."""
        first_of_old: dict[str, str] = {}
        first_of_new: dict[str, str] = {}
        for old, new in self.pairs:
            old_mate = first_of_old.setdefault(old.group, new.id)
            new_mate = first_of_new.setdefault(new.group, new.id)
            if old_mate != new_mate:
                yield new

    def moved(self) -> Iterator[tuple[Video, int, str]]:
        """Yield each video that changed sides, with the split's number and its side now."""
        splits = zip_longest(self.before.splits, self.now.splits, fillvalue=Split((), ()))
        for number, (old_split, new_split) in enumerate(splits, 1):
            old_sides = _sides(old_split)
            new_sides = _sides(new_split)
            for old, new in self.pairs:
                if old_sides.get(old.id) != new_sides.get(new.id):
                    yield new, number, new_sides.get(new.id, "unused")


def _counted(ids: Sequence[str], change: str) -> str:
    return f"{pluralise(len(ids), 'video')} {change} ({abbreviate(ids)})"


def change_notes(before: Manifest, now: Manifest) -> list[str]:
    """Return what was added, removed, relabelled or moved. It is empty if the runs still count."""
    if before.digest == now.digest:
        return []
    diff = _Diff(before, now, previous_versions(before, now.videos))
    relabelled = [new.id for _, new in diff.relabelled()]
    renamed = {new.id for old, new in diff.pairs if old.id != new.id}.difference(relabelled)
    reread = {new.id for old, new in diff.pairs if old.reading != new.reading}
    relit = {new.id for old, new in diff.pairs if old.reading.levels != new.reading.levels}
    ids_by_change = {
        "added": diff.added(),
        "removed": diff.removed(),
        "relabelled": relabelled,
        "renamed": sorted(renamed),
        "read at another rate or shape": sorted(reread - relit),
        "read with other levels": sorted(relit),
    }
    changes = [_counted(ids, change) for change, ids in ids_by_change.items() if ids]
    notes = [f"Since the last time: {'; '.join(changes)}."] if changes else []
    notes += _fold_notes(diff)
    if before.is_ready:
        notes.append(f"Any earlier runs stay, as those of {before.name}@{before.digest[:6]}.")
    return notes


def _fold_notes(diff: _Diff) -> list[str]:
    moved = sorted({video.id for video, _, _ in diff.moved()})
    if diff.before.split_given or diff.now.split_given:
        return [f"{_counted(moved, 'changed sides')}."] if moved else []
    had_fold = fold_numbers(diff.before.splits)
    if moved := [video_id for video_id in moved if diff.previous[video_id].id in had_fold]:
        return [f"To keep groups whole, {_counted(moved, 'changed folds')}."]
    return ["Every video that it had keeps its fold."] if had_fold and diff.pairs else []


def _is_out_of_reach(workspace: Workspace, folder: Path, videos: Sequence[Video]) -> bool:
    """Return whether a folder of videos shows none at all, as that of an unmounted disk does."""
    try:
        if any(video.path.exists() for video in videos if video.path.is_relative_to(folder)):
            return False
        found = Contents.of([folder], workspace.root).videos
        return not any(file.path and file.path.exists() for file in found)
    except OSError:
        return True


def folders_out_of_reach(workspace: Workspace, manifest: Manifest) -> list[Path]:
    """Return the dataset's folders that show no video at all."""
    return [f for f in manifest.folders if _is_out_of_reach(workspace, f, manifest.videos)]


def _video_changes(workspace: Workspace, manifest: Manifest) -> Iterator[str]:
    """Yield a sentence for each file that was replaced or deleted."""
    away = folders_out_of_reach(workspace, manifest)
    for video in {video.path: video for video in manifest.videos}.values():
        if any(video.path.is_relative_to(folder) for folder in away):
            continue
        try:
            video.check_unchanged()
        except VideoError as error:
            yield f"{video.path}: {error.cause}."
        except OSError as error:
            yield f"{video.path}: {error.strerror}."


def _diff_with_labels(manifest: Manifest, catalogue: Catalogue) -> _Diff:
    """Compare a dataset with what its labels say now. No video is read, so paths pair them."""
    lists = catalogue.lists
    labels = {name: label for label, name in enumerate(lists.classes)}
    by_place = {(video.path, video.reading.segment): video for video in manifest.every_video}
    by_id = {video.id: video for video in manifest.every_video}
    left_out = {*manifest.absent, *(excluded.video.id for excluded in manifest.excluded)}
    videos = []
    previous = {}
    for video_id, group in sorted(lists.groups.items()):
        path = catalogue.paths.get(video_id)
        # An id changes with its class, so it counts only for a file that has gone.
        old = (
            by_place.get((path, catalogue.segments.get(video_id))) if path else by_id.get(video_id)
        )
        if (old.id if old else video_id) in left_out:
            continue
        videos.append(Video(video_id, labels[lists.class_of(video_id)], group, Path(), "", ()))
        if old:
            previous[video_id] = old
    now = replace(manifest, classes=lists.classes, videos=tuple(videos), splits=lists.splits)
    return _Diff(manifest, now, previous)


def _label_edits(manifest: Manifest, catalogue: Catalogue) -> Iterator[str]:
    """Yield a sentence for each video that is listed, labelled, grouped or split otherwise."""
    diff = _diff_with_labels(manifest, catalogue)
    yield from (f"{video_id} is no longer listed." for video_id in diff.removed())
    for old, new in diff.relabelled():
        old_class = manifest.classes[old.label]
        yield f"{old.id} is now labelled {diff.now.classes[new.label]}, not {old_class}."
    yield from (f"{video_id} is newly listed." for video_id in diff.added())

    had_groups = manifest.group_source == "given"
    if had_groups and catalogue.groups_given:
        for video in diff.regrouped():
            yield f"{video.id} has other videos in its group, {video.group}, than it had."
    elif had_groups:
        yield "It no longer gives groups."
    elif catalogue.groups_given:
        yield "It gives groups that the prepared dataset lacks."

    old_count = len(manifest.splits) if manifest.split_given else 0
    if len(diff.now.splits) != old_count:
        yield f"The number of splits that it gives is {len(diff.now.splits)}, not {old_count}."
    elif manifest.split_given:
        for video, number, side in diff.moved():
            if video.id in catalogue.paths:
                yield f"{video.id} is now among the {side} videos of split {number}."


def label_changes(workspace: Workspace, manifest: Manifest) -> list[str]:
    """Return a sentence for each way in which the labels file now differs from the manifest.

    A file that was saved again with the same meaning has none, nor has one that is out of reach.
    """
    labels = abbreviate(map(str, manifest.origin.label_files))
    try:
        if not labels or manifest.origin.labels_sha256() in (None, manifest.labels_sha256):
            return []
    except OSError:
        return []
    if folders_out_of_reach(workspace, manifest):
        # Its rows cannot be matched with files, so only its bytes can tell.
        return [f"{labels} has been edited."] if manifest.labels_sha256 else []
    try:
        catalogue = read_again(workspace, manifest)
    except InputError as error:
        return [str(error)]
    return [f"{labels}: {edit}" for edit in _label_edits(manifest, catalogue)]


def check_current(workspace: Workspace, manifest: Manifest) -> None:
    """Raise an InputError if the labels or a video have changed since the dataset was prepared.

    It writes nothing, and reads a video only if its size or time of change is new. A folder
    that is wholly out of reach is no change, since cached work needs no videos.
    """
    changes = [*label_changes(workspace, manifest), *_video_changes(workspace, manifest)]
    if not changes:
        return
    lines = [f"{manifest.name} has changed since it was prepared.", *changes[:_CHANGES_SHOWN]]
    if len(changes) > _CHANGES_SHOWN:
        lines.append(f"`{command('verify', manifest.name)}` names all {len(changes):,} changes.")
    lines.append(f"Undo that, or take it in with `{command('prepare', manifest.name)}`.")
    raise InputError("\n".join(lines))
