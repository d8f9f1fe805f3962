"""Fills in a dataset's first manifest from its files: hashes, rates, what is absent, and folds."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from actbench._utils.files import HashCache
from actbench._utils.progress import Reporter
from actbench.cache.video import Video
from actbench.datasets.folds import FOLDS, fold_numbers, make_folds
from actbench.datasets.manifest import Excluded, Manifest, Split
from actbench.datasets.rates import at_rate, choose_rate, surveyed
from actbench.datasets.staleness import previous_versions
from actbench.errors import InputError, abbreviate, option
from actbench.readers.labels.segments import lines_error, misfit
from actbench.video.clip import ClipSpec
from actbench.video.frame_folder import hash_video, video_stamp


def _hashed_videos(
    listed: Manifest, known: Sequence[Video], suspects: Container[Path], reporter: Reporter
) -> list[Video]:
    """Return the listed videos, hashing only the files that are new or look changed."""
    hashes = HashCache(video_stamp, hash_video)
    stored = {video.path: video.fingerprint for video in known if video.path not in suspects}
    surveys = {video.file_hash: video.survey for video in known}
    old_hashes = {video.id: video.file_hash for video in known}
    videos = []
    with reporter.bar("checking files", len(listed.videos)) as advance:
        for video in listed.videos:
            file = hashes.fingerprint(video.path, stored.get(video.path))
            whole = Video(
                id=video.id,
                label=video.label,
                group=video.group if listed.groups_given else video.id,
                path=video.path,
                sha256=file.sha256,
                stamp=file.stamp,
                survey=surveys.get(file.sha256),
            )
            videos.append(whole.read_as(ClipSpec(video.reading.segment)))
            advance()
    changed = [v.id for v in videos if old_hashes.get(v.id, v.file_hash) != v.file_hash]
    if changed:
        reporter.note(f"Videos that have changed since the last time: {abbreviate(changed)}.")
    return videos


def _check_segments(listed: Manifest, videos: Sequence[Video]) -> None:
    """Raise an InputError that names each line whose segment is not within its file."""
    by_id = {video.id: video for video in videos}
    faults = [
        f"{place} {fault}"
        for video_id, place in listed.lines.items()
        if (video := by_id.get(video_id)) and video.reading.segment and video.survey
        if (fault := misfit(video.reading.segment, video.survey, video.path.name))
    ]
    if faults:
        labels = abbreviate(map(str, listed.origin.label_files))
        raise InputError(f"Cannot use the labels in {labels}: {lines_error(faults)}.")


def _lost(before: Manifest, videos: Sequence[Video]) -> set[str]:
    """Return the ids that the last manifest had, and that are not here under any name."""
    contents = {video.content for video in videos}
    # An earlier release took a folder of stacks for one video.
    holders = {video.path.parent for video in videos}
    known = (video for video in before.videos if video.frames and video.path not in holders)
    gone = {video.id for video in known if video.content not in contents}
    return gone.union(before.absent).difference(video.id for video in videos)


def _same_videos(before: Manifest, videos: Sequence[Video]) -> bool:
    """Return whether nothing that groups are found from has changed."""
    old = {(video.id, video.label, video.sha256) for video in before.every_video}
    return old == {(video.id, video.label, video.sha256) for video in videos}


def with_groups(manifest: Manifest, groups: Mapping[str, str]) -> Manifest:
    """Return the manifest with those groups, by id. Unless a split was given, each gets a fold."""
    videos = tuple(replace(video, group=groups[video.id]) for video in manifest.videos)
    if manifest.split_given:
        return replace(manifest, videos=videos)
    folds = make_folds(videos, earlier=fold_numbers(manifest.splits))
    return replace(manifest, videos=videos, splits=folds)


def _earlier_folds(before: Manifest | None, videos: Sequence[Video]) -> tuple[Split, ...]:
    """Return the folds that `prepare` made last time, with only the videos that are still here."""
    folds = {}
    if before and not before.split_given:
        was = fold_numbers(before.splits)
        folds = {
            now: was[old.id]
            for now, old in previous_versions(before, videos).items()
            if old.id in was
        }
    return tuple(
        Split(
            train=tuple(sorted(video_id for video_id in folds if folds[video_id] != fold)),
            test=tuple(sorted(video_id for video_id in folds if folds[video_id] == fold)),
        )
        for fold in range(FOLDS)
    )


def build_manifest(
    listed: Manifest,
    before: Manifest | None,
    suspects: Container[Path],
    reporter: Reporter,
    fps_choice: float | str | None = None,
) -> Manifest:
    """Return the manifest of the listed files. Until groups are found, new videos have no fold."""
    labels_sha256 = listed.origin.labels_sha256()
    known = before.every_video if before else []
    videos = _hashed_videos(listed, known, suspects, reporter)
    fps, fps_given = None, False
    if listed.own:
        videos = surveyed(videos, reporter)
        _check_segments(listed, videos)
        fps, fps_given = choose_rate(videos, fps_choice, before)
        videos = [at_rate(video, fps) for video in videos]
    elif fps_choice is not None:
        raise InputError(
            f"{listed.name} keeps its frames as they are, so leave out {option('fps')}."
        )
    counts = {video.sha256: video.frames for video in known if video.frames}
    videos = [replace(video, frames=counts.get(video.sha256)) for video in videos]
    absent = set(listed.absent)
    if before and listed.own and not listed.origin.labels:
        absent |= _lost(before, videos)  # folders are the only list, so the last manifest must do
    ids = {video.id for video in videos}
    given_splits = tuple(split.only(ids) for split in listed.splits if listed.split_given)
    manifest = Manifest(
        name=listed.name,
        classes=listed.classes,
        videos=tuple(videos),
        splits=given_splits or _earlier_folds(before, videos),
        folders=listed.folders,
        origin=listed.origin,
        own=listed.own,
        generated=listed.generated,
        absent=tuple(sorted(absent)),
        group_source="given" if listed.groups_given else "pending",
        split_given=listed.split_given,
        labels_sha256=labels_sha256,
        fps=fps,
        fps_given=fps_given,
        group_column=listed.group_column,
    )
    if listed.groups_given:
        return with_groups(manifest, {video.id: video.group for video in videos})
    if before and before.groups_found and _same_videos(before, videos):
        manifest = replace(
            manifest,
            group_source=before.group_source,
            fixed_camera_videos=before.fixed_camera_videos,
        )
        return with_groups(manifest, {video.id: video.group for video in before.every_video})
    return manifest


def leave_out(manifest: Manifest, causes: Mapping[str, str]) -> Manifest:
    """Return it without the bad videos, whose causes are by SHA-256. No other changes sides."""
    if not causes:
        return manifest
    kept = tuple(video for video in manifest.videos if video.sha256 not in causes)
    ids = {video.id for video in kept}
    return replace(
        manifest,
        videos=kept,
        splits=tuple(split.only(ids) for split in manifest.splits),
        excluded=tuple(Excluded(v, causes[v.sha256]) for v in manifest.videos if v.id not in ids),
    )
