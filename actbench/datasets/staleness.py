"""Whether a prepared dataset still matches its videos and its labels file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from actbench.datasets.catalogue import Catalogue
from actbench.datasets.locate import read_again
from actbench.datasets.manifest import Manifest, Split, Video
from actbench.errors import InputError, VideoError, abbreviate
from actbench.migrations.review import check_not_blank
from actbench.readers.contents import Contents
from actbench.workspace import Workspace

_CHANGES_SHOWN = 3


def _is_out_of_reach(workspace: Workspace, folder: Path, videos: Sequence[Video]) -> bool:
    """Return whether a folder of videos shows none at all, as that of an unmounted disk does."""
    try:
        if any(video.path.exists() for video in videos if video.path.is_relative_to(folder)):
            return False
        found = Contents.of([folder], workspace.root).videos
        return not any(each.path and each.path.exists() for each in found)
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


def _listing_changes(manifest: Manifest, catalogue: Catalogue) -> Iterator[str]:
    """Yield a sentence for each video that was relabelled, added to the labels or taken out."""
    lists = catalogue.lists
    id_at = {(path, catalogue.segments.get(each)): each for each, path in catalogue.paths.items()}
    accounted_for = set(manifest.absent)
    for video in manifest.every_video:
        # An id changes with its class.
        video_id = id_at.get((video.path, video.reading.segment), video.id)
        accounted_for.add(video_id)
        old_class = manifest.classes[video.label]
        if video_id not in lists.groups:
            yield f"{video.id} is no longer listed."
        elif lists.class_of(video_id) != old_class:
            yield f"{video.id} is now labelled {lists.class_of(video_id)}, not {old_class}."
    for video_id in sorted(lists.groups.keys() - accounted_for):
        yield f"{video_id} is newly listed."


def _group_changes(manifest: Manifest, catalogue: Catalogue) -> Iterator[str]:
    """Yield a sentence for each video that is grouped otherwise. A group may change its name."""
    if not catalogue.groups_given:
        if manifest.group_source == "given":
            yield "It no longer gives groups."
        return
    if manifest.group_source != "given":
        yield "It gives groups that the prepared dataset lacks."
        return
    first_of_old: dict[str, str] = {}
    first_of_new: dict[str, str] = {}
    for video in manifest.videos:
        group = catalogue.lists.groups.get(video.id)
        if group is None:
            continue
        old_mate = first_of_old.setdefault(video.group, video.id)
        new_mate = first_of_new.setdefault(group, video.id)
        if old_mate != new_mate:
            yield f"{video.id} has other videos in its group, {group}, than it had."


def _sides(split: Split) -> dict[str, str]:
    sides = {"training": split.train, "validation": split.validation, "test": split.test}
    return {video_id: side for side, ids in sides.items() for video_id in ids}


def _split_changes(manifest: Manifest, catalogue: Catalogue) -> Iterator[str]:
    """Yield a sentence for each video that has changed sides."""
    old_splits = manifest.splits if manifest.split_given else ()
    new_splits = catalogue.lists.splits
    if len(new_splits) != len(old_splits):
        yield f"The number of splits that it gives is {len(new_splits)}, not {len(old_splits)}."
        return
    for number, (old, new) in enumerate(zip(old_splits, new_splits, strict=True), 1):
        old_sides = _sides(old)
        new_sides = _sides(new)
        for video in manifest.videos:
            side = new_sides.get(video.id, "unused")
            if video.id in catalogue.paths and side != old_sides.get(video.id, "unused"):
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
    changes = [
        *_listing_changes(manifest, catalogue),
        *_group_changes(manifest, catalogue),
        *_split_changes(manifest, catalogue),
    ]
    return [f"{labels}: {change}" for change in changes]


def check_current(workspace: Workspace, manifest: Manifest) -> None:
    """Raise an InputError if the labels or a video have changed since the dataset was prepared.

    It writes nothing, and reads a video only if its size or time of change is new. A folder
    that is wholly out of reach is no change, since cached work needs no videos.
    """
    check_not_blank(workspace, manifest)
    changes = [*label_changes(workspace, manifest), *_video_changes(workspace, manifest)]
    if not changes:
        return
    lines = [f"{manifest.name} has changed since it was prepared.", *changes[:_CHANGES_SHOWN]]
    if len(changes) > _CHANGES_SHOWN:
        lines.append(f"`actbench verify {manifest.name}` names all {len(changes):,} changes.")
    lines.append(f"Undo that, or take it in with `actbench prepare {manifest.name}`.")
    raise InputError("\n".join(lines))
