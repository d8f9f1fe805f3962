"""Takes in folders of flow JPEGs, as denseflow and TSN's extractor write them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.progress import Reporter, counted, ranges_text
from actbench._utils.records import digest
from actbench.cache.builder import bad_videos_error, build
from actbench.datasets.dataset import Dataset
from actbench.datasets.manifest import Video
from actbench.errors import InputError, some
from actbench.flow.presets import NO_FLOW, PRESETS
from actbench.interop.naming import folder_names
from actbench.interop.video_ids import Ids
from actbench.representations.imported import FlowFiles, ImportedFlow, ImportRecord, imported_flows

MAX_MISCOUNTED = 2  # decoders disagree on a video's last frames
_FILE = re.compile(
    r"(?:(?:flow_)?(?P<axis>[xy])|img|image)_(?P<index>\d{1,7})\.(?:jpe?g|png)", re.I
)
_MAX_NAMED = 20


@dataclass
class _Folder:
    """Names are made again from their pattern, since a dataset has millions."""

    path: Path
    indices: dict[str, Array] = field(default_factory=dict)  # by axis
    patterns: dict[str, str] = field(default_factory=dict)
    sizes_digest: str = ""

    @property
    def last(self) -> int:
        return int(max(indices.max(initial=0) for indices in self.indices.values()))


def _read_folder(path: Path, names: list[str], strays: list[Path]) -> _Folder:
    folder, sizes = _Folder(path), []
    for name in sorted(names):
        if not (match := _FILE.fullmatch(name)):
            strays.append(path / name)
        elif axis := (match["axis"] or "").lower():
            start, stop = match.span("index")
            pattern = folder.patterns.setdefault(
                axis, f"{name[:start]}{{:0{stop - start}}}{name[stop:]}"
            )
            if pattern.format(index := int(match["index"])) != name:
                raise InputError(
                    f"{path} has flow under two kinds of name: {name} and {pattern.format(index)}."
                )
            sizes.append((axis, index, (path / name).stat().st_size))
    folder.indices = {axis: np.array([i for a, i, _ in sizes if a == axis], int) for axis in "xy"}
    folder.sizes_digest = digest(sizes)
    return folder


def _scan(root: Path, dataset: Dataset, reporter: Reporter) -> dict[str, _Folder]:
    """By video id."""
    exported = {name: video_id for video_id, name in folder_names(dataset.videos).items()}
    ids, strays, seen = Ids(exported.keys() | dataset.videos.keys()), list[Path](), set()
    found: dict[str, _Folder] = {}
    for where, folders, names in os.walk(root, followlinks=True):
        if (real := (path := Path(where)).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        folder = _read_folder(path, [name for name in names if not name.startswith(".")], strays)
        if not folder.patterns:
            continue
        fitting = {exported.get(each, each) for each in ids.fitting(path.as_posix())}
        if len(fitting) > 1:
            raise InputError(f"{path} fits {some(sorted(fitting))}. Put it in its class's folder.")
        if not fitting:
            strays.append(path)
        elif (first := found.setdefault(min(fitting), folder)) is not folder:
            raise InputError(f"Both {first.path} and {path} have flow for {min(fitting)}.")
    if strays:
        named = some((str(path.relative_to(root)) for path in strays), _MAX_NAMED)
        reporter.note(f"Passing over what is not a frame or flow of {dataset.name}: {named}.")
    return found


def _gaps(video: Video, folder: _Folder | None, start: int, pad: bool) -> Iterator[str]:
    if not folder:
        yield f"{video.id} has no folder of flow."
        return
    flows, count = (video.frames or 0) - 1, folder.last + 1 - start
    if count > flows + MAX_MISCOUNTED:
        yield f"{folder.path} goes on to {count:,} flows, and its video has {flows:,}."
        return
    needed = count if pad and flows - MAX_MISCOUNTED <= count < flows else flows
    for axis, indices in folder.indices.items():
        if lacking := np.setdiff1d(np.arange(start, start + needed), indices).tolist():
            yield f"{folder.path} lacks flow_{axis} {ranges_text(lacking):.200}."


def _note_miscounts(
    videos: Sequence[Video], files: Mapping[Path, FlowFiles], reporter: Reporter
) -> None:
    spare = {v.id: len(files[v.path].indices) - files[v.path].count for v in videos}
    if longer := [video_id for video_id, count in spare.items() if count > 0]:
        reporter.note(f"Dropping the flows past the last frame of {some(longer)}.")
    if shorter := [video_id for video_id, count in spare.items() if count < 0]:
        reporter.note(f"Repeating the last flow of {some(shorter)}.")


def _check(name: str, bound_px: float, root: Path) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name) or name in (*PRESETS, NO_FLOW):
        raise InputError(
            f"Flow's name is up to 40 letters, digits, _ and -, and no preset's. {name!r} is not."
        )
    if not 4 <= bound_px <= 1000:
        raise InputError(f"The bound must be from 4 to 1,000 px, not {bound_px}.")
    if not root.is_dir():
        raise InputError(f"{root} is not a folder.")


def import_flow(
    dataset: Dataset,
    root: Path,
    name: str,
    bound_px: float,
    pad: bool,
    replace: bool,
    reporter: Reporter,
) -> int:
    """Returns the index that the files count from."""
    _check(name, bound_px, root := root.expanduser().absolute())
    workspace, videos = dataset.cache.workspace, dataset.manifest.videos
    if not (folders := _scan(root, dataset, reporter)):
        raise InputError(
            f"{root} has no folder such as {videos[0].id}, with flow_x_00001.jpg in it."
        )
    # One extractor made them all, so a folder that starts later has lost a file.
    start = int(
        not any(0 in indices for each in folders.values() for indices in each.indices.values())
    )
    if gaps := [gap for video in videos for gap in _gaps(video, folders.get(video.id), start, pad)]:
        remedy = (
            f"If the extractor finds up to {MAX_MISCOUNTED} frames fewer in a video, give --pad."
        )
        summary = f"Counting from {start}, it has {counted(len(gaps), 'gap')}, and is refused."
        raise InputError("\n".join([*gaps[:1000], summary + f" {remedy}" * (not pad)]))
    files = {
        video.path: FlowFiles(
            f.path,
            (f.patterns["x"], f.patterns["y"]),
            range(start, f.last + 1),
            (video.frames or 0) - 1,
        )
        for video in videos
        for f in [folders[video.id]]
    }
    contents = digest(sorted((video.sha256, folders[video.id].sizes_digest) for video in videos))
    flow = ImportedFlow(float(bound_px), contents, files)
    if not replace and imported_flows(workspace, dataset.name).get(name, flow) != flow:
        raise InputError(
            f"{dataset.name} has other flow named {name}. Give another --name, or --replace."
        )
    _note_miscounts(videos, files, reporter)
    with workspace.changing(dataset.name, reporter):
        if bad := build(dataset.cache, [flow], videos, reporter, "cpu"):
            raise bad_videos_error(bad, len(videos), "Mend those files and import it again.")
        ImportRecord(flow.bound_px, contents).save(workspace, dataset.name, name)
    return start
