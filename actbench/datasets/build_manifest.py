"""From a catalogue to a manifest: hashes, what is absent, and the splits."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from actbench._utils.progress import Reporter
from actbench.datasets.catalogue import Catalogue
from actbench.datasets.folds import make_folds
from actbench.datasets.manifest import Excluded, Manifest, Split, Video
from actbench.errors import some
from actbench.video.frame_folder import hash_video, video_stamp


def _hashed_videos(
    catalogue: Catalogue, known: Mapping[str, Video], suspects: Container[Path], reporter: Reporter
) -> list[Video]:
    """Return the catalogue's videos, hashing only the files that are new or look changed."""
    lists = catalogue.lists
    labels = {name: label for label, name in enumerate(lists.classes)}
    videos = []
    changed = []
    with reporter.bar("checking files", len(catalogue.paths)) as advance:
        for video_id, path in catalogue.paths.items():
            old = known.get(video_id)
            stamp = video_stamp(path)
            if old and old.path == path and old.stamp == stamp and path not in suspects:
                sha256 = old.sha256
            else:
                sha256 = hash_video(path)
            if old and old.sha256 != sha256:
                changed.append(video_id)
            videos.append(
                Video(
                    id=video_id,
                    label=labels[lists.class_of(video_id)],
                    group=lists.groups[video_id],
                    path=path,
                    sha256=sha256,
                    stamp=stamp,
                    frames=old.frames if old and old.sha256 == sha256 else None,
                )
            )
            advance()
    if changed:
        reporter.note(f"Videos that have changed since the last time: {some(changed)}.")
    return videos


def _lost(before: Manifest, videos: Sequence[Video]) -> set[str]:
    """Return the ids that the last manifest had, and that are not here under any name."""
    contents = {video.sha256 for video in videos}
    gone = {video.id for video in before.videos if video.frames and video.sha256 not in contents}
    return gone.union(before.absent).difference(video.id for video in videos)


def _only(split: Split, ids: set[str]) -> Split:
    """Return the split without the videos that are not among `ids`."""
    return Split(
        train=tuple(sorted(ids.intersection(split.train))),
        test=tuple(sorted(ids.intersection(split.test))),
        validation=tuple(sorted(ids.intersection(split.validation))),
    )


def _same_videos(before: Manifest, videos: Sequence[Video]) -> bool:
    """Return whether nothing that groups are found from has changed."""
    old = {(video.id, video.label, video.sha256) for video in before.every_video}
    return old == {(video.id, video.label, video.sha256) for video in videos}


def with_groups(manifest: Manifest, groups: Mapping[str, str]) -> Manifest:
    """Return the manifest with those groups, by id, and with new folds unless a split was given."""
    videos = tuple(replace(video, group=groups[video.id]) for video in manifest.videos)
    splits = manifest.splits if manifest.split_given else make_folds(videos)
    return replace(manifest, videos=videos, splits=splits)


def build_manifest(
    catalogue: Catalogue, before: Manifest | None, suspects: Container[Path], reporter: Reporter
) -> Manifest:
    """Return the catalogue's manifest. Groups that have yet to be found are marked as pending."""
    labels = catalogue.origin.labels
    labels_sha256 = catalogue.origin.labels_sha256()
    known = {video.id: video for video in before.every_video} if before else {}
    videos = _hashed_videos(catalogue, known, suspects, reporter)
    absent = catalogue.lists.groups.keys() - catalogue.paths.keys()
    if before and catalogue.own and not labels:
        absent |= _lost(before, videos)  # folders are the only list, so the last manifest must do
    splits = tuple(_only(split, set(catalogue.paths)) for split in catalogue.lists.splits)
    manifest = Manifest(
        name=catalogue.name,
        classes=catalogue.lists.classes,
        videos=tuple(videos),
        splits=splits,
        folders=catalogue.folders,
        origin=catalogue.origin,
        own=catalogue.own,
        generated=catalogue.generated,
        absent=tuple(sorted(absent)),
        group_source="given" if catalogue.groups_given else "pending",
        split_given=bool(splits),
        labels_sha256=labels_sha256,
    )
    if (
        before
        and before.groups_found
        and not catalogue.groups_given
        and _same_videos(before, videos)
    ):
        manifest = replace(
            manifest,
            group_source=before.group_source,
            fixed_camera_videos=before.fixed_camera_videos,
        )
        return with_groups(manifest, {video.id: video.group for video in before.every_video})
    return replace(manifest, splits=splits or make_folds(videos))


def leave_out(manifest: Manifest, causes: Mapping[str, str]) -> Manifest:
    """Return it without the bad videos, whose causes are by SHA-256. No other changes sides."""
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
