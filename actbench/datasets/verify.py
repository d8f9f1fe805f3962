"""Reads every video and cached chunk of a dataset, and names what is wrong.

What it finds damaged is recorded for `prepare`, which is quick because it reads only those again.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache as remember
from pathlib import Path
from typing import Literal

from actbench._utils.progress import Reporter
from actbench.cache.pool import process_videos
from actbench.cache.store import Cache
from actbench.cache.video import Video, moved_text
from actbench.cache.zarr_array import array_faults
from actbench.datasets.flows import recorded_flows
from actbench.datasets.leaks import (
    conflicting_labels,
    find_leaks,
    named_source_leaks,
    suspected_leaks,
    validation_leaks,
)
from actbench.datasets.manifest import Manifest, cache_review
from actbench.datasets.staleness import folders_out_of_reach, label_changes, save_suspects
from actbench.errors import VideoError, command, option
from actbench.readers.files import Contents, is_gif
from actbench.representations.base import Job
from actbench.representations.flow import check_frame_count
from actbench.representations.imported import imported_flows
from actbench.video.frame_folder import hash_video
from actbench.workspace import Workspace

FaultKind = Literal[
    "missing",
    "changed",
    "bad video",
    "moved",
    "extra",
    "labels",
    "leak",
    "no groups",
    "misread",
    "cache",
]


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with a prepared dataset.

    Attributes:
        kind: A word such as `"missing"`, `"leak"` or `"cache"`.
        text: A sentence that names the video and the cause.
        path: The video or array that `prepare` should read again, if there is one.
    """

    kind: FaultKind
    text: str
    path: Path | None = None


@dataclass(frozen=True)
class Verification:
    """What `verify` found.

    Attributes:
        dataset: Its name, as results show it.
        videos: How many it has.
        faults: What is wrong, in the order of their kinds.
        warnings: What need not be a fault: videos left out or with two labels, and possible leaks.
        remedies: What to do about the faults.
    """

    dataset: str
    videos: int
    faults: tuple[Fault, ...]
    warnings: tuple[str, ...]
    remedies: tuple[str, ...]

    @property
    def passed(self) -> bool:
        """Whether there is no fault."""
        return not self.faults


def verify_dataset(workspace: Workspace, manifest: Manifest, reporter: Reporter) -> Verification:
    """Find a dataset's faults, and record the damaged files for the next `prepare`."""
    faults = _find_faults(workspace, manifest, reporter)
    remedies = _remedies(faults)
    if suspects := {fault.path for fault in faults if fault.path}:
        try:
            save_suspects(workspace, manifest.name, suspects)
        except OSError as error:
            remedies.append(f"To repair it, verify it where it can be written ({error.strerror}).")
        else:
            remedies.append(f"Next: {command('prepare', manifest.name)}")
    return Verification(
        dataset=manifest.title,
        videos=len(manifest.videos),
        faults=tuple(faults),
        warnings=tuple(_warnings(manifest)),
        remedies=tuple(remedies),
    )


def _remedies(faults: Sequence[Fault]) -> list[str]:
    """Return the remedy for each kind of fault. The text of `moved` has its own."""
    by_kind = {
        "missing": "Put missing videos back. `prepare` restores those that came from an archive.",
        "changed": "`prepare` restores a changed video from its archive, or takes it as it is.",
        "bad video": f"Replace bad videos, or `prepare` with {option('skip_bad', True)}.",
        "extra": "`prepare` takes in the extra videos that belong. List the others, or move them.",
        "labels": "`prepare` takes in the labels as they are now.",
        "leak": "A leak goes only when the split or the videos change.",
        "no groups": "`prepare` finds the source groups, and deals the folds anew.",
        "misread": "`prepare` computes those videos again, and `run` then trains again.",
        "cache": "`prepare` computes missing and damaged flow again, unless it was imported.",
    }
    return list(dict.fromkeys(by_kind[fault.kind] for fault in faults if fault.kind in by_kind))


def _warnings(manifest: Manifest) -> Iterator[str]:
    for excluded in manifest.excluded:
        yield f"left out by choice: {excluded.video.place}: {excluded.cause}."
    for conflict in conflicting_labels(manifest):
        yield f"two labels: {conflict}"
    for number in manifest.split_numbers:
        for trained, tested in suspected_leaks(manifest, number):
            yield (
                f"possible leak: Split {number} trains on {trained.id} and tests on {tested.id},"
                " which seem to share a source."
            )


def _file_faults(
    video: Video, job: Job, has_flow: bool, hash_of: Callable[[Path], str]
) -> Iterator[Fault]:
    """Yield the faults of a video's file. Bytes that have given flow are not decoded again."""
    if not video.path.exists():
        yield Fault("missing", f"{video.path} has gone.", video.path)
        return
    try:
        changed = hash_of(video.path) != video.file_hash
    except OSError as error:
        yield Fault("bad video", f"{video.path}: {error.strerror}.", video.path)
        return
    if changed:
        yield Fault("changed", f"{video.path} is not the file that was prepared.", video.path)
    if changed or not has_flow:
        try:
            _, count = job.read_all(job.request(only=()))
            check_frame_count(video.path, count)
        except VideoError as error:
            yield Fault("bad video", f"{video.place}: {error.cause}.", video.path)


def _cache_faults(
    cache: Cache, video: Video, keys: Sequence[str], required: set[str]
) -> Iterator[Fault]:
    """Yield the faults of a video's arrays. Only the `required` keys must have one."""
    for key in keys:
        path = cache.path_of(key, video.sha256)
        if path.exists():
            for cause in array_faults(path):
                yield Fault("cache", f"{video.id}, {key}: {cause}.", path)
        elif key in required:
            yield Fault("cache", f"{video.id}, {key}: all its chunks are missing.", path)


def _extras(workspace: Workspace, manifest: Manifest) -> Iterator[Fault]:
    """Yield a fault for each video in the dataset's folders that is not part of it."""

    def identity(path: Path) -> object:
        return path if manifest.own else path.name.lower()  # official files may have copies

    known = {identity(video.path) for video in manifest.every_video}
    has_gifs = any(is_gif(video.path.name) for video in manifest.every_video)
    has_frames = any(video.path.is_dir() for video in manifest.every_video)
    for video in Contents.of(list(filter(Path.is_dir, manifest.folders)), workspace.root).videos:
        assert video.path
        # Pictures beside a dataset of video files are seldom clips.
        is_like_others = has_frames if video.frames else has_gifs or not is_gif(video.path.name)
        if is_like_others and identity(video.path) not in known:
            yield Fault("extra", f"{video.path} is not part of {manifest.name}.")


def _record_faults(workspace: Workspace, manifest: Manifest, reporter: Reporter) -> Iterator[Fault]:
    """Yield the faults of a dataset's labels and splits, and what was misread."""
    yield from (Fault("labels", change) for change in label_changes(workspace, manifest))
    for video, cause in cache_review(workspace, manifest, reporter).find().items():
        yield Fault("misread", f"An earlier release misread {video.id}: {cause}.")
    for number in manifest.split_numbers:
        yield from (Fault("leak", leak) for leak in find_leaks(manifest, number))
        yield from (Fault("leak", leak) for leak in validation_leaks(manifest, number))
        if manifest.group_source == "none" and not manifest.split_given:
            yield from (Fault("no groups", leak) for leak in named_source_leaks(manifest, number))


def _find_faults(workspace: Workspace, manifest: Manifest, reporter: Reporter) -> list[Fault]:
    """Return the faults of a dataset's videos, labels, splits and cache. It writes nothing."""
    cache = Cache(workspace)
    known = recorded_flows(manifest)
    flows = [known[name] for name in manifest.flows or [manifest.preset] if name in known]
    required = {f.key for f in (*flows, *imported_flows(workspace, manifest.name).values())}
    keys = sorted(required.union(cache.stored_keys()))
    faults = [*_extras(workspace, manifest), *_record_faults(workspace, manifest, reporter)]
    away = folders_out_of_reach(workspace, manifest)
    if manifest.generated or any(folder.is_relative_to(workspace.unpacked) for folder in away):
        away = []  # `prepare` restores each of those videos
    faults += [Fault("moved", moved_text(manifest.name, folder)) for folder in away]
    hash_of = remember(hash_video)  # once for all of a file's segments

    def check(video: Video, job: Job) -> None:
        has_flow = bool(video.frames) or any(cache.has(flow, video.sha256) for flow in flows)
        is_away = any(video.path.is_relative_to(folder) for folder in away)
        found = [] if is_away else list(_file_faults(video, job, has_flow, hash_of))
        expected = required if has_flow or not found else set()
        faults.extend([*found, *_cache_faults(cache, video, keys, expected)])

    for video, cause in process_videos(check, manifest.videos, "verifying", reporter):
        faults.append(Fault("bad video", f"{video.place}: {cause}.", video.path))
    return sorted(set(faults), key=lambda fault: (fault.kind, fault.text))
