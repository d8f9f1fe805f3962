"""The lists and settings with which mmaction2 and TSN read an export."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from actbench._utils.progress import Reporter
from actbench.datasets.dataset import Dataset, PreparedVideo
from actbench.interop.naming import folder_names

FRAMES_FOLDER = "rawframes"

Line = Callable[[PreparedVideo], str]


def _write_splits(dataset: Dataset, folder: Path, kind: str, line: Line) -> None:
    """Both tools call the test set val."""
    folder.mkdir(exist_ok=True)
    for number, split in dataset.splits.items():
        for part, ids in (("train", split.train), ("val", split.test)):
            text = "".join(
                f"{line(video)} {video.label}\n" for video in map(dataset.videos.__getitem__, ids)
            )
            path = folder / f"{dataset.name}_{part}_split_{number}_{kind}.txt"
            path.write_text(text, encoding="utf-8", errors="surrogateescape")


def _mmaction2_settings(dataset: Dataset, out: Path, start: int, videos: Path | None) -> str:
    def arguments(kind: str, reader: str, prefix: dict[str, str], **more: object) -> str:
        lines = []
        for part in ("train", "val"):
            list_file = str(out / f"{dataset.name}_{part}_split_1_{kind}.txt")
            values = {"type": reader, "ann_file": list_file, "data_prefix": prefix, **more}
            values |= {"test_mode": True} if part == "val" else {}
            name = {"rawframes": "rgb", "rawframes_flow": "flow"}.get(kind, kind)
            lines += [
                f"{name}_{part} = dict(",
                *(f"    {k}={v!a}," for k, v in values.items()),
                ")",
            ]
        return "\n".join(lines)

    frames = {"img": str(out / FRAMES_FOLDER)}
    parts = [
        "# Datasets for mmaction2 1.x, on split 1. Add a pipeline to each.",
        f"num_classes = {len(dataset.classes)}",
        arguments(
            "rawframes",
            "RawframeDataset",
            frames,
            modality="RGB",
            filename_tmpl="img_{:05d}.jpg",
            start_index=start,
        ),
        arguments(
            "rawframes_flow",
            "RawframeDataset",
            frames,
            modality="Flow",
            filename_tmpl="flow_{}_{:05d}.jpg",
            start_index=start,
        ),
        *([arguments("videos", "VideoDataset", {"video": str(videos)})] if videos else []),
    ]
    return "\n".join(parts) + "\n"


_TSN_SETTINGS = """\
Lists for TSN's PyTorch code. It counts from 1, so each line gives the last index.
RGB:  the _rgb.txt lists, with the template img_{{:05d}}.jpg
Flow: the _flow.txt lists, with --flow_prefix flow_
Flow's bound is {:g} px.
"""


def write_lists(
    dataset: Dataset, out: Path, bound_px: float, start: int, reporter: Reporter
) -> None:
    names, frames = folder_names(dataset.videos), out / FRAMES_FOLDER
    _write_splits(dataset, out, "rawframes", lambda v: f"{names[v.id]} {v.frames}")
    _write_splits(dataset, out, "rawframes_flow", lambda v: f"{names[v.id]} {v.frames - 1}")
    (out / "classes.txt").write_text(
        "".join(f"{name}\n" for name in dataset.classes), encoding="utf-8", errors="surrogateescape"
    )
    root = Path(os.path.commonpath([video.path.parent for video in dataset.videos.values()]))
    paths = {video.id: video.path.relative_to(root).as_posix() for video in dataset.videos.values()}
    if spaced := next((path for path in paths.values() if re.search(r"\s", path)), None):
        reporter.note(
            f"There are no lists of video files, as a line cannot hold the space in {spaced}."
        )
    else:
        _write_splits(dataset, out, "videos", lambda v: paths[v.id])
    settings = _mmaction2_settings(dataset, out, start, None if spaced else root)
    (out / "mmaction2_datasets.py").write_text(settings, encoding="ascii")
    if re.search(r"\s", str(frames)):
        reporter.note(f"There are no lists for TSN, as a line cannot hold the space in {frames}.")
        return
    _write_splits(
        dataset, out / "tsn", "rgb", lambda v: f"{frames / names[v.id]} {v.frames - 1 + start}"
    )
    _write_splits(
        dataset, out / "tsn", "flow", lambda v: f"{frames / names[v.id]} {v.frames - 2 + start}"
    )
    (out / "tsn" / "settings.txt").write_text(_TSN_SETTINGS.format(bound_px), encoding="ascii")
