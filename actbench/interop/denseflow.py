"""Exports a dataset as denseflow's JPEG files, with the lists that mmaction2 and TSN read."""

import os
import re
import shutil
import unicodedata
import uuid
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from rich.filesize import decimal

from actbench._utils.arrays import Array
from actbench._utils.files import atomic_write
from actbench._utils.progress import Reporter, pluralise
from actbench._utils.records import digest, read_record, write_record
from actbench._utils.text_table import one_line
from actbench.cache.builder import bad_videos_error, build, stream_items
from actbench.cache.pool import process_videos
from actbench.cache.video import Video
from actbench.datasets.dataset import Dataset
from actbench.datasets.manifest import Manifest
from actbench.errors import InputError, abbreviate, command, option
from actbench.flow.encodings import XY
from actbench.interop.flow_files import denseflow_jpegs
from actbench.interop.output_files import locked_scratch
from actbench.readers.labels.formats import EXPORT_CLASSES, EXPORT_RECORD
from actbench.representations.base import Job
from actbench.representations.flow import Encoded
from actbench.representations.frames import Jpegs

FORMAT = 1
FRAMES_FOLDER = "rawframes"

_UNFINISHED = ".unfinished"
_LIST_NAME = "{}_{}_split_{}_{}.txt"  # by dataset, side, split and kind
_MAX_SAMPLED = 20  # videos, for the estimate of size
_BYTES_PER_PIXEL = 0.5  # of a frame and its two flows, on real clips
_MAX_NAME_BYTES = 200  # most disks allow 255, and a digest may be added
_UNSAFE = re.compile(r'[\s/\\:*?"<>|]|^\.|\.\Z|\A\Z')
_SPACE = re.compile(r"\s")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|\Z)", re.IGNORECASE)
_TSN_SETTINGS = """\
Lists for TSN's PyTorch code. It counts from 1, so each line gives the last index.
RGB:  the _rgb.txt lists, with the template img_{{:05d}}.jpg
Flow: the _flow.txt lists, with --flow_prefix flow_
Flow's bound is {:g} px.
"""


@dataclass(frozen=True)
class ExportRecord:
    """What a folder was filled with, so that a second export resumes it and never mixes with it."""

    dataset_digest: str
    flow: str
    bound_px: float
    start_index: int


def export(
    dataset: Dataset, out: Path, bound_px: float, start_index: int, reporter: Reporter
) -> dict[str, Path]:
    """Write what `out` still lacks of a dataset, and return each video's folder by its id.

    A video's folder appears only when it is whole, and the lists only when all are.
    """
    if start_index not in (0, 1):
        raise InputError(f"{option('start_index')} is 0 or 1, not {start_index!r}.")
    XY(bound_px)  # which checks it
    out = out.expanduser().absolute()
    settings = ExportRecord(dataset.manifest.digest, dataset.flow.key, bound_px, start_index)
    _claim_folder(out, settings)
    with dataset.cache.workspace.using(reporter), locked_scratch(out / ".lock", out / _UNFINISHED):
        earlier = read_record(out / EXPORT_RECORD, ExportRecord, FORMAT, "Export to a new folder.")
        if earlier != settings:
            raise InputError(f"{out} has an export of other videos or settings. Give a new folder.")
        names = folder_names(dataset.manifest)
        folders = {video_id: out / FRAMES_FOLDER / name for video_id, name in names.items()}
        videos = dataset.manifest.videos
        missing = {video: folders[video.id] for video in videos if not folders[video.id].exists()}
        bad = build(dataset.cache, [dataset.flow], list(missing), reporter)
        if missing and not bad:
            _report_size(dataset, list(missing), out, reporter)
            bad = _write_videos(dataset, missing, out, settings, reporter)
        if bad:
            raise bad_videos_error(bad, len(missing), f"Run `{command('verify', dataset.name)}`.")
        texts = _mmaction2_files(dataset, out, names, start_index, reporter)
        texts |= _tsn_files(dataset, out, names, settings, reporter)
        _write_lists(out, texts, reporter)
    return folders


def _claim_folder(out: Path, settings: ExportRecord) -> None:
    """Put the record in a folder that is new or empty. Any other must have one."""
    record = out / EXPORT_RECORD
    if not out.exists():
        out.mkdir(parents=True, exist_ok=True)
    # A record with nothing beside it guards no files, and a full disk may have cut it short.
    if out.is_dir() and all(path == record for path in out.iterdir()):
        write_record(record, settings, FORMAT)
    elif not record.exists():
        raise InputError(f"{out} is not an empty folder. Give a new one.")


def folder_names(manifest: Manifest) -> dict[str, str]:
    """Return `CLASS/STEM` by video id, spelt to fit any disk and a list parted by spaces."""
    ids_by_class = defaultdict(list)
    for video in manifest.videos:
        ids_by_class[manifest.classes[video.label]].append(video.id)
    names = {}
    for class_name, class_folder in _distinct_names(ids_by_class).items():
        ids = ids_by_class[class_name]
        stems = {video_id.removeprefix(f"{class_name}/"): video_id for video_id in ids}
        for stem, folder in _distinct_names(stems).items():
            names[stems[stem]] = f"{class_folder}/{folder}"
    return names


def _distinct_names(names: Collection[str]) -> dict[str, str]:
    """Return a safe name for each of the names, such that all can lie in one folder."""
    folders = {name: _safe_name(name) for name in names}
    # As a disk that ignores case and Unicode's spellings sees them.
    seen = {name: unicodedata.normalize("NFD", folders[name]).upper().casefold() for name in names}
    counts = Counter(seen.values())
    for name in names:
        if counts[seen[name]] > 1:
            folders[name] += f"-{digest(name)[:16]}"
    return folders


def _safe_name(name: str) -> str:
    """Return a name that is one folder on any system. A changed one ends in a digest."""
    safe = "".join(char if char.isprintable() else "_" for char in name)
    safe = _UNSAFE.sub("_", safe)
    if _WINDOWS_DEVICE.match(safe):
        safe = f"_{safe}"
    safe = safe.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    return name if safe == name else f"{safe}-{digest(name)[:6]}"


def _report_size(dataset: Dataset, videos: list[Video], out: Path, reporter: Reporter) -> None:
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
    dataset: Dataset,
    folders: dict[Video, Path],
    out: Path,
    settings: ExportRecord,
    reporter: Reporter,
) -> list[tuple[Video, str]]:
    """Write each video's folder, and return the bad videos, each with its cause."""

    def write(video: Video, job: Job) -> None:
        with atomic_write(folders[video], out / _UNFINISHED / uuid.uuid4().hex) as unfinished:
            unfinished.mkdir(parents=True)
            for name, jpeg in job.until_stopped(_jpeg_files(dataset, video, job, settings)):
                (unfinished / name).write_bytes(jpeg.tobytes())

    return process_videos(write, folders, "exporting", reporter)


def _jpeg_files(
    dataset: Dataset, video: Video, job: Job, settings: ExportRecord
) -> Iterator[tuple[str, Array]]:
    """Yield the name and bytes of each of a video's files."""
    frames = stream_items(dataset.cache, Jpegs(), video, job)
    for index, jpeg in enumerate(frames, settings.start_index):
        yield f"img_{index:05}.jpg", jpeg
    flows = stream_items(dataset.cache, Encoded(dataset.flow, XY(settings.bound_px)), video, job)
    for index, flow in enumerate(flows, settings.start_index):
        yield from denseflow_jpegs(flow, index)


def _mmaction2_files(
    dataset: Dataset, out: Path, folders: Mapping[str, str], start_index: int, reporter: Reporter
) -> dict[str, str]:
    """Return the text of the classes and of mmaction2's lists and settings, by path in `out`."""
    if escaped := [one_line(name) for name in dataset.classes if one_line(name) != name]:
        reporter.note(f"In classes.txt, line breaks in names are spelt out: {abbreviate(escaped)}.")
    files = {EXPORT_CLASSES: "".join(f"{one_line(name)}\n" for name in dataset.classes)}
    files |= _split_lists(dataset, "rawframes", folders, frames_offset=0)
    files |= _split_lists(dataset, "rawframes_flow", folders, frames_offset=-1)
    videos = dataset.videos.values()
    root = Path(os.path.commonpath([video.path.parent for video in videos]))
    paths = {video.id: video.path.relative_to(root).as_posix() for video in videos}
    obstacles = ["a segment's times" for video in videos if video.reading.segment]
    obstacles += [
        f"the space in {one_line(path)}" for path in paths.values() if _SPACE.search(path)
    ]
    if obstacles:
        reporter.note(f"There are no lists of video files, as a line cannot hold {obstacles[0]}.")
    else:
        files |= _split_lists(dataset, "videos", paths)
    settings = _mmaction2_settings(dataset, out, start_index, None if obstacles else root)
    return files | {"mmaction2_datasets.py": settings}


def _mmaction2_settings(dataset: Dataset, out: Path, start_index: int, videos: Path | None) -> str:
    """Return a Python file of mmaction2's dataset settings. `videos` is the video files' root."""

    def rawframes(modality: str, template: str) -> dict[str, object]:
        return {
            "data_prefix": {"img": str(out / FRAMES_FOLDER)},
            "modality": modality,
            "filename_tmpl": template,
            "start_index": start_index,
        }

    sections = [
        ("rgb", "rawframes", "RawframeDataset", rawframes("RGB", "img_{:05d}.jpg")),
        ("flow", "rawframes_flow", "RawframeDataset", rawframes("Flow", "flow_{}_{:05d}.jpg")),
    ]
    if videos:
        sections.append(
            ("videos", "videos", "VideoDataset", {"data_prefix": {"video": str(videos)}})
        )
    lines = [
        "# Datasets for mmaction2 1.x, on split 1. Add a pipeline to each.",
        f"num_classes = {len(dataset.classes)}",
    ]
    parts = ["train", "val", "test"] if dataset.splits[1].validation else ["train", "val"]
    for name, kind, reader, settings in sections:
        for part in parts:
            list_file = out / _LIST_NAME.format(dataset.name, part, 1, kind)
            values = {"type": reader, "ann_file": str(list_file), **settings}
            if part != "train":
                values["test_mode"] = True
            lines.append(f"{name}_{part} = dict(")
            lines += [f"    {key}={value!a}," for key, value in values.items()]
            lines.append(")")
    return "\n".join(lines) + "\n"


def _tsn_files(
    dataset: Dataset, out: Path, names: dict[str, str], settings: ExportRecord, reporter: Reporter
) -> dict[str, str]:
    """Return the text of TSN's lists and settings, by path in `out`."""
    frames = out / FRAMES_FOLDER
    if _SPACE.search(str(frames)):
        reporter.note(f"There are no lists for TSN, as a line cannot hold the space in {frames}.")
        return {}
    paths = {video_id: str(frames / name) for video_id, name in names.items()}
    files = {"settings.txt": _TSN_SETTINGS.format(settings.bound_px)}
    files |= _split_lists(dataset, "rgb", paths, frames_offset=settings.start_index - 1)
    files |= _split_lists(dataset, "flow", paths, frames_offset=settings.start_index - 2)
    return {f"tsn/{name}": text for name, text in files.items()}


def _split_lists(
    dataset: Dataset, kind: str, paths: Mapping[str, str], frames_offset: int | None = None
) -> dict[str, str]:
    """Return every split's lists by file name. With an offset, each line counts its frames too."""
    lines = {}
    for video in dataset.videos.values():
        frames = "" if frames_offset is None else f" {video.frames + frames_offset}"
        lines[video.id] = f"{paths[video.id]}{frames} {video.label}\n"
    lists = {}
    for number, split in dataset.splits.items():
        parts = {"train": split.train, "val": split.test}  # both tools call the test set val
        if split.validation:
            parts |= {"val": split.validation, "test": split.test}
        for part, ids in parts.items():
            name = _LIST_NAME.format(dataset.name, part, number, kind)
            lists[name] = "".join(lines[video_id] for video_id in ids)
    return lists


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
