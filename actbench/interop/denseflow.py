"""Writes a dataset as denseflow's JPEG files."""

import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from rich.filesize import decimal

from actbench._utils.arrays import Array
from actbench._utils.devices import core_count
from actbench._utils.opencv import cv2
from actbench._utils.progress import Reporter, counted
from actbench._utils.records import read_record, write_record
from actbench.cache.builder import bad_videos_error, build, stream_items
from actbench.cache.pool import Pool
from actbench.datasets.dataset import Dataset
from actbench.datasets.manifest import Video
from actbench.errors import InputError
from actbench.flow.encodings import XY
from actbench.interop.naming import folder_names
from actbench.interop.training_lists import FRAMES_FOLDER, write_lists
from actbench.representations.base import Job
from actbench.representations.flow import Encoded
from actbench.representations.frames import Jpegs
from actbench.workspace import publish

FORMAT = 1
_RECORD, _UNFINISHED, _LOCK = "actbench-export.json", ".unfinished", ".lock"
_QUALITY = 95
_BYTES_PER_PIXEL = 0.5  # of a frame and its two flows, on real clips


@dataclass(frozen=True)
class Export:
    """What a folder was filled with, so that a second export resumes it and never mixes with it."""

    dataset_digest: str
    flow: str
    bound_px: float
    start_index: int


def _claim(out: Path, export: Export) -> None:
    if (path := out / _RECORD).exists():
        if read_record(path, Export, FORMAT, "Export to a new folder.") != export:
            raise InputError(f"{out} has an export of other videos or settings. Give a new folder.")
    elif out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not an empty folder. Give a new one.")
    else:
        out.mkdir(parents=True, exist_ok=True)
        write_record(path, export, FORMAT)


def _pictures(
    dataset: Dataset, video: Video, job: Job, bound_px: float
) -> Iterator[tuple[str, int, Array]]:
    """The prefix, index and bytes of each file."""
    for index, jpeg in enumerate(stream_items(dataset.cache, Jpegs(), video, job)):
        yield "img", index, jpeg
    for index, flow in enumerate(
        stream_items(dataset.cache, Encoded(dataset.flow, XY(bound_px)), video, job)
    ):
        for channel, prefix in enumerate(("flow_x", "flow_y")):
            yield (
                prefix,
                index,
                cv2.imencode(".jpg", flow[..., channel], [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1],
            )


def _announce(dataset: Dataset, videos: list[Video], out: Path, reporter: Reporter) -> None:
    sample = videos[:: len(videos) // 20 + 1]
    pixels = sum(dataset.cache.read(dataset.flow, v.sha256, 0, 1).size / 2 for v in sample) / len(
        sample
    )
    frames = sum(video.frames or 0 for video in videos)
    size, free = int(_BYTES_PER_PIXEL * pixels * frames), shutil.disk_usage(out).free
    reporter.note(
        f"Writing {counted(3 * frames - 2 * len(videos), 'file')}: about"
        f" {decimal(size)} ({decimal(free)} free)."
    )


def _write_videos(
    dataset: Dataset, folders: dict[Video, Path], out: Path, export: Export, reporter: Reporter
) -> list[tuple[Video, str]]:
    """Returns the bad videos, each with its cause."""
    bad, by_path = [], {video.path: video for video in folders}
    with Pool(core_count(), ["cpu"]) as pool, reporter.bar("exporting", len(folders)) as advance:

        def write(video: Video, job: Job) -> None:
            (folder := out / _UNFINISHED / uuid.uuid4().hex).mkdir(parents=True)
            for prefix, index, data in pool.until_stopped(
                _pictures(dataset, video, job, export.bound_px)
            ):
                (folder / f"{prefix}_{index + export.start_index:05}.jpg").write_bytes(
                    data.tobytes()
                )
            publish(folder, folders[video])

        for error in pool.each(write, folders):
            if error:
                bad.append((by_path[error.path], error.cause))
            advance()
    return bad


def export(
    dataset: Dataset, out: Path, bound_px: float, start_index: int, reporter: Reporter
) -> None:
    """A video's folder appears only when it is whole, and the lists only when all are."""
    out, names = out.expanduser().absolute(), folder_names(dataset.videos)
    _claim(
        out,
        what := Export(
            dataset.manifest.digest, dataset.flow.key, XY(bound_px).bound_px, start_index
        ),
    )
    with FileLock(out / _LOCK):
        folders = {v: out / FRAMES_FOLDER / names[v.id] for v in dataset.manifest.videos}
        folders = {video: folder for video, folder in folders.items() if not folder.exists()}
        try:
            bad = build(dataset.cache, [dataset.flow], list(folders), reporter)
            if folders and not bad:
                _announce(dataset, list(folders), out, reporter)
                bad = _write_videos(dataset, folders, out, what, reporter)
        finally:
            shutil.rmtree(out / _UNFINISHED, ignore_errors=True)
        if bad:
            raise bad_videos_error(bad, len(folders), f"Run `actbench verify {dataset.name}`.")
        write_lists(dataset, out, bound_px, start_index, reporter)
