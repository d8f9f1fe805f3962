"""Writes a dataset as denseflow's JPEG files."""

import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock
from rich.filesize import decimal

from actbench._utils.arrays import Array
from actbench._utils.progress import Reporter, pluralise
from actbench._utils.records import read_record, write_record
from actbench.cache.builder import bad_videos_error, build, stream_items
from actbench.cache.pool import Pool
from actbench.datasets.dataset import Dataset
from actbench.datasets.manifest import Video
from actbench.errors import InputError, abbreviate
from actbench.flow.encodings import XY
from actbench.interop.flow_writers import denseflow_jpegs
from actbench.interop.naming import resumed_folder_names
from actbench.interop.training_lists import FRAMES_FOLDER, mmaction2_files, tsn_files
from actbench.parallel.devices import core_count
from actbench.readers.labels.export import RECORD
from actbench.representations.base import Job
from actbench.representations.flow import Encoded
from actbench.representations.frames import Jpegs
from actbench.workspace import publish

FORMAT = 1
_UNFINISHED = ".unfinished"
_LOCK = ".lock"
_MAX_SAMPLED = 20  # videos, for the estimate of size
_BYTES_PER_PIXEL = 0.5  # of a frame and its two flows, on real clips


@dataclass(frozen=True)
class Export:
    """What a folder was filled with, so that a second export resumes it and never mixes with it."""

    dataset_digest: str
    flow: str
    bound_px: float
    start_index: int


@contextmanager
def _claimed(out: Path, settings: Export) -> Iterator[None]:
    """Hold a folder that is new, empty or has this same export, and tidy it afterwards."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is not an empty folder. Give a new one.")
    out.mkdir(parents=True, exist_ok=True)
    record = out / RECORD
    # A record with nothing beside it guards no files, and a full disk may have cut it short.
    if all(path == record for path in out.iterdir()):
        write_record(record, settings, FORMAT)
    elif not record.exists():
        raise InputError(f"{out} is not an empty folder. Give a new one.")
    with FileLock(out / _LOCK):
        if read_record(record, Export, FORMAT, "Export to a new folder.") != settings:
            raise InputError(f"{out} has an export of other videos or settings. Give a new folder.")
        # What a killed export left may be what fills the disk.
        shutil.rmtree(out / _UNFINISHED, ignore_errors=True)
        try:
            yield
        finally:
            shutil.rmtree(out / _UNFINISHED, ignore_errors=True)


def _pictures(
    dataset: Dataset, video: Video, job: Job, settings: Export
) -> Iterator[tuple[str, Array]]:
    """Yield the name and bytes of each of a video's files."""
    frames = stream_items(dataset.cache, Jpegs(), video, job)
    for index, jpeg in enumerate(frames, settings.start_index):
        yield f"img_{index:05}.jpg", jpeg
    flows = stream_items(dataset.cache, Encoded(dataset.flow, XY(settings.bound_px)), video, job)
    for index, flow in enumerate(flows, settings.start_index):
        yield from denseflow_jpegs(flow, index)


def _announce(dataset: Dataset, videos: list[Video], out: Path, reporter: Reporter) -> None:
    """Say how many files are to come, and about how large they are."""
    sample = videos[:: len(videos) // _MAX_SAMPLED + 1]
    flows = (dataset.cache.read(dataset.flow, video.sha256, 0, 1) for video in sample)
    pixels = sum(flow[..., 0].size for flow in flows) / len(sample)
    frames = sum(video.frames or 0 for video in videos)
    size = int(_BYTES_PER_PIXEL * pixels * frames)
    free = shutil.disk_usage(out).free
    reporter.note(
        f"Writing {pluralise(3 * frames - 2 * len(videos), 'file')}: about"
        f" {decimal(size)} ({decimal(free)} free)."
    )


def _write_videos(
    dataset: Dataset, folders: dict[Video, Path], out: Path, settings: Export, reporter: Reporter
) -> list[tuple[Video, str]]:
    """Write each video's folder, and return the bad videos, each with its cause."""
    bad = []
    by_content = {video.sha256: video for video in folders}
    with Pool(core_count(), ["cpu"]) as pool, reporter.bar("exporting", len(folders)) as advance:

        def write(video: Video, job: Job) -> None:
            unfinished = out / _UNFINISHED / uuid.uuid4().hex
            unfinished.mkdir(parents=True)
            for name, jpeg in pool.until_stopped(_pictures(dataset, video, job, settings)):
                (unfinished / name).write_bytes(jpeg.tobytes())
            publish(unfinished, folders[video])

        for error in pool.each(write, folders):
            if error:
                bad.append((by_content[error.sha256], error.cause))
            advance()
    return bad


def _write_lists(out: Path, texts: Mapping[str, str], reporter: Reporter) -> None:
    """Put each file in place whole. One that differs may have been edited, so it is moved aside."""
    unfinished = out / _UNFINISHED
    for name, text in texts.items():
        (unfinished / name).parent.mkdir(parents=True, exist_ok=True)
        (unfinished / name).write_text(text, encoding="utf-8", errors="surrogateescape")
    backups = (out / f"previous-{number}" for number in count(1))
    backup = next(folder for folder in backups if not folder.exists())
    moved = []
    for name in texts:
        target = out / name
        if target.exists() and target.read_bytes() != (unfinished / name).read_bytes():
            (backup / name).parent.mkdir(parents=True, exist_ok=True)
            target.rename(backup / name)
            moved.append(name)
        target.parent.mkdir(exist_ok=True)
        (unfinished / name).replace(target)
    if moved:
        reporter.note(f"The earlier {abbreviate(moved)} differed, and went to {backup}.")


def export(
    dataset: Dataset, out: Path, bound_px: float, start_index: int, reporter: Reporter
) -> None:
    """Write a dataset's frames, flow and lists to `out`, or the part that it still lacks.

    A video's folder appears only when it is whole, and the lists only when all are.
    """
    out = out.expanduser().absolute()
    settings = Export(
        dataset_digest=dataset.manifest.digest,
        flow=dataset.flow.key,
        bound_px=XY(bound_px).bound_px,  # which checks it
        start_index=start_index,
    )
    with dataset.cache.workspace.using(reporter), _claimed(out, settings):
        names = resumed_folder_names(dataset.manifest, out / FRAMES_FOLDER)
        folders = {v: out / FRAMES_FOLDER / names[v.id] for v in dataset.manifest.videos}
        missing = {video: folder for video, folder in folders.items() if not folder.exists()}
        bad = build(dataset.cache, [dataset.flow], list(missing), reporter)
        if missing and not bad:
            _announce(dataset, list(missing), out, reporter)
            bad = _write_videos(dataset, missing, out, settings, reporter)
        if bad:
            raise bad_videos_error(bad, len(missing), f"Run `actbench verify {dataset.name}`.")
        texts = mmaction2_files(dataset, out, names, start_index, reporter)
        texts |= tsn_files(dataset, out, names, start_index, bound_px, reporter)
        _write_lists(out, texts, reporter)
