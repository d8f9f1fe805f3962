"""Checks once what earlier releases cached for a video, and discards it if they misread it."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from actbench._utils.progress import Reporter, pluralise
from actbench.cache.pool import Pool
from actbench.cache.store import Cache
from actbench.datasets.manifest import Manifest, Video, manifest_paths, mark_misread, open_manifest
from actbench.errors import CacheError, InputError, VideoError, abbreviate
from actbench.migrations.misread import MisreadRecord, find_misread_record
from actbench.migrations.misreading import Inspector, Misreading, is_zero
from actbench.parallel.devices import core_count
from actbench.representations.base import Job
from actbench.workspace import Workspace


def _load_record(workspace: Workspace) -> MisreadRecord:
    """Return the saved record, or else one in which every video that is known is unchecked."""
    record = find_misread_record(workspace)
    if record:
        return record
    cache = Cache(workspace)
    known = {sha256 for key in cache.stored_keys() for sha256 in cache.arrays(key)}
    # Runs outlive a cleaned cache, so the videos that only a manifest names count too.
    for name in manifest_paths(workspace):
        with suppress(CacheError):  # a damaged manifest must not hold up the other datasets
            manifest = open_manifest(workspace, name)
            known.update(video.sha256 for video in manifest.videos if video.frames)
    return MisreadRecord(unchecked=frozenset(known))


def _unchecked(manifest: Manifest, record: MisreadRecord) -> list[Video]:
    """Return one video for each unchecked content whose file is within reach."""
    videos = [video for video in manifest.videos if video.sha256 in record.unchecked]
    return list({video.sha256: video for video in videos if video.path.is_file()}.values())


def _check(
    cache: Cache, videos: Sequence[Video], reporter: Reporter
) -> Iterator[tuple[Video, Misreading | None]]:
    """Yield each video that can be read now, and how it was misread, if it was."""
    inspector = Inspector(cache)

    def check(video: Video, job: Job) -> tuple[Video, Misreading | None]:
        return video, inspector.inspect(video, job.decoder)

    with (
        Pool(min(core_count(), len(videos)), ["cpu"]) as pool,
        reporter.bar("checking an earlier release's cache", len(videos)) as advance,
    ):
        for outcome in pool.each(check, videos):
            if not isinstance(outcome, VideoError):
                yield outcome
            advance()


def _discard_arrays(cache: Cache, keys: Sequence[str], video: Video, frames: int) -> None:
    """Delete a video's arrays. Flow that another tool made stays, if it has the right length."""
    for key in keys:
        if key.startswith("imported-") and frames == (video.frames or frames):
            continue
        path = cache.path_of(key, video.sha256)
        if path.exists():
            shutil.rmtree(path)


def _settle(workspace: Workspace, manifest: Manifest, reporter: Reporter) -> MisreadRecord:
    """Check the manifest's unchecked videos, discard the bad arrays, and save the outcome."""
    cache = Cache(workspace)
    record = _load_record(workspace)
    videos = _unchecked(manifest, record)
    checked = dict(_check(cache, videos, reporter)) if videos else {}
    found = {video: misreading for video, misreading in checked.items() if misreading}
    if found:
        # The marks come first, so that a killed command cannot lose the evidence alone.
        counts = {video.sha256: misreading.frames for video, misreading in found.items()}
        record = replace(record, misread=record.misread | counts)
        record.save(workspace)
        names = abbreviate(sorted(f"{video.id} ({each.cause})" for video, each in found.items()))
        reporter.note(
            f"An earlier release misread {pluralise(len(found), 'video')}: {names}."
            " What was cached for them is computed again, and earlier runs are no longer current."
        )
    keys = cache.stored_keys()
    for video in checked:
        if video.sha256 in record.misread:
            _discard_arrays(cache, keys, video, record.misread[video.sha256])
    record = replace(record, unchecked=record.unchecked - {video.sha256 for video in checked})
    record.save(workspace)
    return record


def review(workspace: Workspace, manifest: Manifest, reporter: Reporter) -> Manifest:
    """Return the manifest with its misread videos marked, after deleting their cached arrays.

    Each video is checked once. A read-only workspace is left as it is, and so are the published
    datasets, which were always read as they are now.
    """
    if not manifest.own:
        return manifest
    record = find_misread_record(workspace)
    has_work = record is None or _unchecked(manifest, record)
    if has_work and os.access(workspace.root, os.W_OK):
        with workspace.changing("the cache", reporter):
            record = _settle(workspace, manifest, reporter)
    return mark_misread(manifest, record)


def find_misread(
    workspace: Workspace, manifest: Manifest, reporter: Reporter
) -> dict[Video, Misreading]:
    """Return the misread videos that `review` has yet to deal with. It writes nothing."""
    if not manifest.own:
        return {}
    videos = _unchecked(manifest, _load_record(workspace))
    checked = _check(Cache(workspace), videos, reporter) if videos else ()
    return {video: misreading for video, misreading in checked if misreading}


def check_not_blank(workspace: Workspace, manifest: Manifest) -> None:
    """Raise an InputError if a video that `review` could not reach has nothing but zero flow."""
    record = find_misread_record(workspace) if manifest.own else None
    if record is None:
        return
    cache = Cache(workspace)
    keys = [key for key in cache.stored_keys() if key.startswith("flow-")]
    blank = [
        video
        for video in manifest.videos
        if video.sha256 in record.unchecked
        and any(is_zero(cache.path_of(key, video.sha256)) for key in keys)
    ]
    if blank:
        raise InputError(
            f"An earlier release cached zero flow for {abbreviate(video.id for video in blank)},"
            " as it"
            f" did when it read frames as blank. {blank[0].path} cannot be read to check that."
            f" Put the videos back, or say where they are: `actbench prepare {manifest.name}"
            " --from DIR`."
        )
