"""Reads every video and cached chunk of a dataset, and names what is wrong."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache as remember
from pathlib import Path

from actbench._utils.progress import Reporter
from actbench.cache.pool import Pool
from actbench.cache.store import Cache
from actbench.cache.zarr_reader import array_faults
from actbench.datasets.flows import recorded_flows
from actbench.datasets.leaks import find_leaks, named_source_leaks, validation_leaks
from actbench.datasets.manifest import Manifest, Video, moved_text
from actbench.datasets.staleness import folders_out_of_reach, label_changes
from actbench.errors import VideoError
from actbench.migrations.review import find_misread
from actbench.parallel.devices import core_count
from actbench.readers.contents import Contents
from actbench.readers.files import is_gif
from actbench.representations.base import Job
from actbench.representations.flow import check_frame_count
from actbench.representations.frames import GreyFrames
from actbench.representations.imported import imported_flows
from actbench.video.frame_folder import hash_video
from actbench.workspace import Workspace


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with a prepared dataset."""

    kind: str  # a word such as "missing", "leak" or "cache"
    text: str
    path: Path | None = None  # what `prepare` should read again


def _undecodable(video: Video, job: Job, pool: Pool) -> Iterator[Fault]:
    """Yield a fault if the video cannot be decoded to its end."""
    try:
        frames = pool.until_stopped(GreyFrames().compute(iter(()), job))
        check_frame_count(job.path, sum(1 for _ in frames))
    except VideoError as error:
        yield Fault("bad video", f"{video.place}: {error.cause}.", job.path)


def _file_faults(
    video: Video, job: Job, pool: Pool, has_flow: bool, hash_of: Callable[[Path], str]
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
        yield from _undecodable(video, job, pool)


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


def verify(workspace: Workspace, manifest: Manifest, reporter: Reporter) -> list[Fault]:
    """Return the faults of a dataset's videos, labels, splits and cache. It writes nothing."""
    cache = Cache(workspace)
    known = recorded_flows(manifest)
    flows = [known[name] for name in manifest.flows or [manifest.preset] if name in known]
    required = {f.key for f in (*flows, *imported_flows(workspace, manifest.name).values())}
    keys = sorted(required.union(cache.stored_keys()))
    faults = list(_extras(workspace, manifest))
    faults += [Fault("labels", change) for change in label_changes(workspace, manifest)]
    for video, misreading in find_misread(workspace, manifest, reporter).items():
        faults.append(
            Fault("misread", f"An earlier release misread {video.id}: {misreading.cause}.")
        )
    for number in range(1, len(manifest.splits) + 1):
        faults += [Fault("leak", leak) for leak in find_leaks(manifest, number)]
        faults += [Fault("leak", leak) for leak in validation_leaks(manifest, number)]
        if manifest.group_source == "none" and not manifest.split_given:
            faults += [Fault("no groups", leak) for leak in named_source_leaks(manifest, number)]
    away = folders_out_of_reach(workspace, manifest)
    if manifest.generated or any(folder.is_relative_to(workspace.unpacked) for folder in away):
        away = []  # `prepare` restores each of those videos
    faults += [Fault("moved", moved_text(manifest.name, folder)) for folder in away]
    hash_of = remember(hash_video)  # once for all of a file's segments
    with (
        Pool(core_count(), ["cpu"]) as pool,
        reporter.bar("verifying", len(manifest.videos)) as advance,
    ):

        def check(video: Video, job: Job) -> list[Fault]:
            has_flow = bool(video.frames) or any(cache.has(f, video.sha256) for f in flows)
            is_away = any(video.path.is_relative_to(folder) for folder in away)
            found = [] if is_away else list(_file_faults(video, job, pool, has_flow, hash_of))
            expected = required if has_flow or not found else set()
            return found + list(_cache_faults(cache, video, keys, expected))

        for outcome in pool.each(check, manifest.videos):
            assert not isinstance(outcome, VideoError)
            faults += outcome
            advance()
    return sorted(set(faults), key=lambda fault: (fault.kind, fault.text))
