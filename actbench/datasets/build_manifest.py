"""From a catalogue to a manifest: hashes, what is absent, and the splits."""

from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path

from actbench._utils.progress import Reporter
from actbench._utils.records import file_stamp, hash_file
from actbench.datasets.catalogue import Catalogue
from actbench.datasets.folds import make_folds
from actbench.datasets.manifest import Excluded, Manifest, Split, Video
from actbench.errors import some


def _videos(
    catalogue: Catalogue, known: Mapping[str, Video], suspects: Container[Path], reporter: Reporter
) -> list[Video]:
    """Hash the files that are new or changed, and keep what is known of the others."""
    lists, videos, changed = catalogue.lists, [], []
    labels = {name: label for label, name in enumerate(lists.classes)}
    with reporter.bar("checking files", len(catalogue.paths)) as advance:
        for video_id, path in catalogue.paths.items():
            old, stamp = known.get(video_id), file_stamp(path)
            unchanged = old and (old.path, old.stamp) == (path, stamp) and path not in suspects
            sha256 = old.sha256 if old and unchanged else hash_file(path)
            label, group = labels[lists.class_of(video_id)], lists.groups[video_id]
            frames = old.frames if old and old.sha256 == sha256 else None
            videos.append(Video(video_id, label, group, path, sha256, stamp, frames))
            if old and old.sha256 != sha256:
                changed.append(video_id)
            advance()
    if changed:
        reporter.note(f"Videos that have changed since the last time: {some(changed)}.")
    return videos


def _lost(before: Manifest, videos: list[Video]) -> set[str]:
    """Where folders are the only list, the last manifest says what should be there."""
    contents = {video.sha256 for video in videos}
    gone = {video.id for video in before.videos if video.frames and video.sha256 not in contents}
    return gone.union(before.absent).difference(video.id for video in videos)


def _only(split: Split, ids: set[str]) -> Split:
    return Split(*(tuple(sorted(ids.intersection(side))) for side in (split.train, split.test)))


def build_manifest(
    catalogue: Catalogue, before: Manifest | None, suspects: Container[Path], reporter: Reporter
) -> Manifest:
    labels = catalogue.origin.labels
    labels_sha256 = hash_file(labels) if labels and labels.is_file() else None
    known = {video.id: video for video in before.every_video} if before else {}
    videos = _videos(catalogue, known, suspects, reporter)
    absent = catalogue.lists.groups.keys() - catalogue.paths.keys()
    if before and catalogue.own and not catalogue.origin.labels:
        absent |= _lost(before, videos)
    splits = tuple(_only(split, set(catalogue.paths)) for split in catalogue.lists.splits)
    return Manifest(
        catalogue.name,
        catalogue.lists.classes,
        tuple(videos),
        splits or make_folds(videos),
        catalogue.folders,
        catalogue.origin,
        own=catalogue.own,
        generated=catalogue.generated,
        absent=tuple(sorted(absent)),
        group_source="given" if catalogue.groups_given else "none",
        split_given=bool(splits),
        labels_sha256=labels_sha256,
    )


def leave_out(manifest: Manifest, causes: Mapping[str, str]) -> Manifest:
    """Without the bad videos, whose causes are given by SHA-256. No other changes sides."""
    if not causes:
        return manifest
    kept = tuple(video for video in manifest.videos if video.sha256 not in causes)
    ids = {video.id for video in kept}
    return replace(
        manifest,
        videos=kept,
        splits=tuple(_only(split, ids) for split in manifest.splits),
        excluded=tuple(Excluded(v, causes[v.sha256]) for v in manifest.videos if v.id not in ids),
    )
