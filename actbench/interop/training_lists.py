"""The lists and settings with which mmaction2 and TSN read an export."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from actbench._utils.progress import Reporter
from actbench._utils.text_table import one_line
from actbench.datasets.dataset import Dataset
from actbench.errors import abbreviate
from actbench.readers.labels.export import CLASSES

FRAMES_FOLDER = "rawframes"

_TSN_SETTINGS = """\
Lists for TSN's PyTorch code. It counts from 1, so each line gives the last index.
RGB:  the _rgb.txt lists, with the template img_{{:05d}}.jpg
Flow: the _flow.txt lists, with --flow_prefix flow_
Flow's bound is {:g} px.
"""


def _list_name(dataset: Dataset, part: str, split: int, kind: str) -> str:
    return f"{dataset.name}_{part}_split_{split}_{kind}.txt"


def _split_lists(dataset: Dataset, kind: str, lines: Mapping[str, str]) -> dict[str, str]:
    """Return every split's lists by file name, given each video's line without its label."""
    lists = {}
    for number, split in dataset.splits.items():
        parts = {"train": split.train, "val": split.test}  # both tools call the test set val
        if split.validation:
            parts |= {"val": split.validation, "test": split.test}
        for part, ids in parts.items():
            text = "".join(f"{lines[each]} {dataset.videos[each].label}\n" for each in ids)
            lists[_list_name(dataset, part, number, kind)] = text
    return lists


def _frame_lines(dataset: Dataset, folders: Mapping[str, str], offset: int) -> dict[str, str]:
    """Return each video's folder, followed by its number of frames plus `offset`."""
    videos = dataset.videos.values()
    return {video.id: f"{folders[video.id]} {video.frames + offset}" for video in videos}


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
            list_file = out / _list_name(dataset, part, 1, kind)
            values = {"type": reader, "ann_file": str(list_file), **settings}
            if part != "train":
                values["test_mode"] = True
            lines.append(f"{name}_{part} = dict(")
            lines += [f"    {key}={value!a}," for key, value in values.items()]
            lines.append(")")
    return "\n".join(lines) + "\n"


def _class_list(dataset: Dataset, reporter: Reporter) -> str:
    """Return the classes, one a line."""
    escaped = [one_line(name) for name in dataset.classes if one_line(name) != name]
    if escaped:
        reporter.note(f"In classes.txt, line breaks in names are spelt out: {abbreviate(escaped)}.")
    return "".join(f"{one_line(name)}\n" for name in dataset.classes)


def mmaction2_files(
    dataset: Dataset, out: Path, folders: Mapping[str, str], start_index: int, reporter: Reporter
) -> dict[str, str]:
    """Return the text of the classes and of mmaction2's lists and settings, by path in `out`."""
    files = {CLASSES: _class_list(dataset, reporter)}
    files |= _split_lists(dataset, "rawframes", _frame_lines(dataset, folders, 0))
    files |= _split_lists(dataset, "rawframes_flow", _frame_lines(dataset, folders, -1))
    videos = dataset.videos.values()
    root = Path(os.path.commonpath([video.path.parent for video in videos]))
    paths = {video.id: video.path.relative_to(root).as_posix() for video in videos}
    spaced = [path for path in paths.values() if re.search(r"\s", path)]
    is_cut = any(video.reading.segment for video in videos)
    if is_cut:
        reporter.note("There are no lists of video files, as a line cannot hold a segment's times.")
    elif spaced:
        reporter.note(
            "There are no lists of video files, as a line cannot hold the space in"
            f" {one_line(spaced[0])}."
        )
    else:
        files |= _split_lists(dataset, "videos", paths)
    settings = _mmaction2_settings(dataset, out, start_index, None if spaced or is_cut else root)
    return files | {"mmaction2_datasets.py": settings}


def tsn_files(
    dataset: Dataset,
    out: Path,
    folders: Mapping[str, str],
    start_index: int,
    bound_px: float,
    reporter: Reporter,
) -> dict[str, str]:
    """Return the text of TSN's lists and settings, by path in `out`."""
    frames = out / FRAMES_FOLDER
    if re.search(r"\s", str(frames)):
        reporter.note(f"There are no lists for TSN, as a line cannot hold the space in {frames}.")
        return {}
    paths = {video_id: str(frames / name) for video_id, name in folders.items()}
    files = {"settings.txt": _TSN_SETTINGS.format(bound_px)}
    files |= _split_lists(dataset, "rgb", _frame_lines(dataset, paths, start_index - 1))
    files |= _split_lists(dataset, "flow", _frame_lines(dataset, paths, start_index - 2))
    return {f"tsn/{name}": text for name, text in files.items()}
