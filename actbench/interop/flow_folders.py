"""Imports folders of flow JPEGs, as denseflow and TSN's extractor write them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.files import hash_file
from actbench._utils.progress import Reporter, pluralise, ranges_text
from actbench._utils.records import digest
from actbench.cache.builder import bad_videos_error, build
from actbench.cache.video import Video
from actbench.datasets.dataset import Dataset
from actbench.errors import InputError, abbreviate, option
from actbench.flow.presets import NO_FLOW, PRESETS
from actbench.interop.denseflow import folder_names
from actbench.migrations.imported_flow import first_release_folders, flow_keyed_by_sizes
from actbench.parallel.devices import core_count
from actbench.readers.files import VideoIndex, walk_folders
from actbench.representations.imported import FlowFiles, ImportedFlow, ImportRecord, imported_flows

MAX_MISCOUNTED = 2  # decoders disagree on a video's last frames

_FILE = re.compile(
    r"(?:(?:flow_)?(?P<axis>[xy])|img|image)_(?P<index>\d{1,7})\.(?:jpe?g|png)", re.IGNORECASE
)
_MAX_STRAYS_NAMED = 20
_MAX_GAPS_NAMED = 1000


@dataclass(frozen=True)
class FlowFolder:
    """One video's files of flow. Names are kept as patterns, since a dataset has millions."""

    path: Path
    indices: dict[str, Array]  # by axis
    patterns: dict[str, str]  # by axis, to format with an index

    @property
    def last(self) -> int:
        """The highest index of any file."""
        return int(max(indices.max(initial=0) for indices in self.indices.values()))

    def files(self) -> list[tuple[Path, str, int]]:
        """Return the path, axis and index of each file, in the order of their names."""
        files = [
            (self.path / pattern.format(index), axis, index)
            for axis, pattern in self.patterns.items()
            for index in self.indices[axis].tolist()
        ]
        return sorted(files, key=lambda file: file[0].name)


def import_flow(
    dataset: Dataset,
    root: Path,
    name: str,
    bound_px: float,
    pad: bool,
    replace: bool,
    reporter: Reporter,
) -> None:
    """Cache the flow below `root` under a name.

    Flow that had the name stays in use until the new flow is whole.
    """
    root = root.expanduser().absolute()
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name) or name in (*PRESETS, NO_FLOW):
        raise InputError(
            f"Flow's name is up to 40 letters, digits, _ and -, and no preset's. {name!r} is not."
        )
    if name in dataset.manifest.flow_definitions:
        raise InputError(f"{dataset.name} was prepared with {name} flow. Choose another name.")
    if not 4 <= bound_px <= 1000:
        raise InputError(f"The bound must be from 4 to 1,000 px, not {bound_px}.")
    if not root.is_dir():
        raise InputError(f"{root} is not a folder.")
    workspace = dataset.cache.workspace
    videos = dataset.manifest.videos
    with workspace.using(reporter):
        folders = _find_folders(root, dataset, reporter)
        if not folders:
            raise InputError(
                f"{root} has no folder such as {videos[0].id}, with flow_x_00001.jpg in it."
            )
        # One extractor made them all, so a folder that starts later has lost a file.
        has_zero = any(0 in folder.indices[axis] for folder in folders.values() for axis in "xy")
        start = 0 if has_zero else 1
        _refuse_gaps(videos, folders, start, pad)
        reporter.note(f"The files are counted from {start}.")
        files = {}
        miscounted = defaultdict(list)
        for video in videos:
            folder = folders[video.id]
            indices = range(start, folder.last + 1)
            count = _flow_count(video)
            patterns = (folder.patterns["x"], folder.patterns["y"])
            files[video.path, video.reading] = FlowFiles(folder.path, patterns, indices, count)
            if len(indices) > count:
                miscounted["Dropping the flows past the last frame"].append(video.id)
            elif len(indices) < count:
                miscounted["Repeating the last flow"].append(video.id)
        flow = ImportedFlow(float(bound_px), _bytes_digest(videos, folders, reporter), files)
        with workspace.changing(dataset.name, reporter):
            earlier = imported_flows(workspace, dataset.name).get(name)
            if earlier and earlier != flow:
                listed = {video: folders[video.id].files for video in videos}
                flow = flow_keyed_by_sizes(dataset.cache, flow, earlier, listed, replace) or flow
            if earlier and earlier != flow and not replace:
                raise InputError(
                    f"{dataset.name} has other flow named {name}."
                    f" Give another {option('name')}, or {option('replace', True)}."
                )
            for action, ids in miscounted.items():
                reporter.note(f"{action} of {abbreviate(ids)}.")
            bad = build(dataset.cache, [flow], videos, reporter, device="cpu")
            if bad:
                raise bad_videos_error(bad, len(videos), "Mend those files and import it again.")
            ImportRecord(flow.bound_px, flow.files_digest).save(workspace, dataset.name, name)


def _find_folders(root: Path, dataset: Dataset, reporter: Reporter) -> dict[str, FlowFolder]:
    """Return the folders of flow below `root` by video id, and name what else is there."""
    exported = first_release_folders(dataset.videos)
    exported |= {name: video_id for video_id, name in folder_names(dataset.manifest).items()}
    index = VideoIndex([*exported.items(), *((video_id, video_id) for video_id in dataset.videos)])
    strays: list[Path] = []
    found: dict[str, FlowFolder] = {}
    for path, names in walk_folders(root):
        folder = _read_folder(path, names, strays)
        if not folder.patterns:
            continue
        # An exact name tells apart those that differ only in case.
        ending = "/".join(path.parts[-2:])
        fitting = [exported[ending]] if ending in exported else sorted({*index.find(str(path))})
        if len(fitting) > 1:
            raise InputError(f"{path} fits {abbreviate(fitting)}. Put it in its class's folder.")
        if not fitting:
            strays.append(path)
        elif not (first := found.setdefault(fitting[0], folder).path).samefile(path):
            raise InputError(f"Both {first} and {path} have flow for {fitting[0]}.")
    if strays:
        named = abbreviate((str(path.relative_to(root)) for path in strays), _MAX_STRAYS_NAMED)
        reporter.note(f"Passing over what is not a frame or flow of {dataset.name}: {named}.")
    return found


def _read_folder(path: Path, names: list[str], strays: list[Path]) -> FlowFolder:
    """Return the flow among a folder's files. Those that are not frames either join `strays`."""
    patterns: dict[str, str] = {}
    indices: dict[str, list[int]] = {"x": [], "y": []}
    for name in names:
        match = _FILE.fullmatch(name)
        if not match:
            strays.append(path / name)
        elif match["axis"]:
            axis = match["axis"].lower()
            index = int(match["index"])
            start, stop = match.span("index")
            pattern = patterns.setdefault(axis, f"{name[:start]}{{:0{stop - start}}}{name[stop:]}")
            if pattern.format(index) != name:
                raise InputError(
                    f"{path} has flow under two kinds of name: {name} and {pattern.format(index)}."
                )
            indices[axis].append(index)
    return FlowFolder(path, {axis: np.array(indices[axis], int) for axis in "xy"}, patterns)


def _refuse_gaps(
    videos: Sequence[Video], folders: Mapping[str, FlowFolder], start: int, pad: bool
) -> None:
    gaps = [gap for video in videos for gap in _gaps(video, folders.get(video.id), start, pad)]
    if not gaps:
        return
    summary = f"Counting from {start}, it has {pluralise(len(gaps), 'gap')}, and is refused."
    if not pad:
        summary += (
            f" If the extractor finds up to {MAX_MISCOUNTED} frames fewer in a video,"
            f" give {option('pad', True)}."
        )
    raise InputError("\n".join([*gaps[:_MAX_GAPS_NAMED], summary]))


def _gaps(video: Video, folder: FlowFolder | None, start: int, pad: bool) -> Iterator[str]:
    """Yield a sentence for each way in which a folder does not fit its video."""
    if not folder:
        yield f"{video.id} has no folder of flow."
        return
    needed = _flow_count(video)
    present = folder.last + 1 - start
    if present > needed + MAX_MISCOUNTED:
        yield f"{folder.path} goes on to {present:,} flows, and its video has {needed:,}."
        return
    if pad and needed - MAX_MISCOUNTED <= present < needed:
        needed = present
    for axis, indices in folder.indices.items():
        lacking = np.setdiff1d(np.arange(start, start + needed), indices).tolist()
        if lacking:
            yield f"{folder.path} lacks flow_{axis} {ranges_text(lacking):.200}."


def _flow_count(video: Video) -> int:
    return (video.frames or 0) - 1


def _bytes_digest(
    videos: Sequence[Video], folders: Mapping[str, FlowFolder], reporter: Reporter
) -> str:
    """Return a digest of the bytes of every file of flow, and of the video that it belongs to."""

    def hash_video(video: Video) -> tuple[str, str]:
        files = folders[video.id].files()
        hashes = sorted((axis, index, hash_file(path)) for path, axis, index in files)
        return video.sha256, digest(hashes)

    hashes = []
    with ThreadPoolExecutor(core_count()) as pool, reporter.bar("hashing", len(videos)) as advance:
        for hashed in pool.map(hash_video, videos):
            hashes.append(hashed)
            advance()
    return digest(sorted(hashes))
