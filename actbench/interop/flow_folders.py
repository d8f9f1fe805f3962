"""Takes in folders of flow JPEGs, as denseflow and TSN's extractor write them."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from actbench._utils.progress import Reporter, pluralise, ranges_text
from actbench._utils.records import digest, hash_file
from actbench.cache.builder import bad_videos_error, build
from actbench.cache.store import Cache
from actbench.datasets.dataset import Dataset
from actbench.datasets.manifest import Video
from actbench.errors import InputError, abbreviate
from actbench.flow.presets import NO_FLOW, PRESETS
from actbench.interop.flow_scan import FlowFolder, find_flow_folders
from actbench.parallel.devices import core_count
from actbench.representations.imported import FlowFiles, ImportedFlow, ImportRecord, imported_flows
from actbench.video.clip import ClipSpec

MAX_MISCOUNTED = 2  # decoders disagree on a video's last frames
_MAX_GAPS_NAMED = 1000


def _check_arguments(name: str, bound_px: float, root: Path) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name) or name in (*PRESETS, NO_FLOW):
        raise InputError(
            f"Flow's name is up to 40 letters, digits, _ and -, and no preset's. {name!r} is not."
        )
    if not 4 <= bound_px <= 1000:
        raise InputError(f"The bound must be from 4 to 1,000 px, not {bound_px}.")
    if not root.is_dir():
        raise InputError(f"{root} is not a folder.")


def _flow_count(video: Video) -> int:
    return (video.frames or 0) - 1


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


def _refuse_gaps(
    videos: Sequence[Video], folders: Mapping[str, FlowFolder], start: int, pad: bool
) -> None:
    gaps = [gap for video in videos for gap in _gaps(video, folders.get(video.id), start, pad)]
    if not gaps:
        return
    summary = f"Counting from {start}, it has {pluralise(len(gaps), 'gap')}, and is refused."
    if not pad:
        summary += (
            f" If the extractor finds up to {MAX_MISCOUNTED} frames fewer in a video, give --pad."
        )
    raise InputError("\n".join([*gaps[:_MAX_GAPS_NAMED], summary]))


def _note_miscounts(
    videos: Sequence[Video], files: Mapping[tuple[Path, ClipSpec], FlowFiles], reporter: Reporter
) -> None:
    longer = [
        video.id
        for video in videos
        if len(files[video.path, video.reading].indices) > _flow_count(video)
    ]
    if longer:
        reporter.note(f"Dropping the flows past the last frame of {abbreviate(longer)}.")
    shorter = [
        video.id
        for video in videos
        if len(files[video.path, video.reading].indices) < _flow_count(video)
    ]
    if shorter:
        reporter.note(f"Repeating the last flow of {abbreviate(shorter)}.")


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


def _sizes_digest(videos: Sequence[Video], folders: Mapping[str, FlowFolder]) -> str:
    """Return the digest of the files' sizes, under which the first release stored an import."""
    digests = []
    for video in videos:
        files = folders[video.id].files()
        sizes = [(axis, index, path.stat().st_size) for path, axis, index in files]
        digests.append((video.sha256, digest(sizes)))
    return digest(sorted(digests))


def _is_stored(cache: Cache, flow: ImportedFlow, videos: Sequence[Video], whole: bool) -> bool:
    """Return whether the cached arrays equal the flow's files. Unless `whole`, some may be gone."""
    unique = {video.sha256: video for video in videos}.values()
    cached = [video for video in unique if cache.has(flow, video.sha256)]
    if not cached or (whole and len(cached) < len(unique)):
        return False
    for video in cached:
        array = cache.open(flow, video.sha256)
        pairs = zip(
            array.items(0, len(array)), flow.read_files(video.path, video.reading), strict=False
        )
        if not all(np.array_equal(stored, read) for stored, read in pairs):
            return False
    return True


def _flow_to_store(
    dataset: Dataset,
    flow: ImportedFlow,
    folders: Mapping[str, FlowFolder],
    name: str,
    replace: bool,
) -> ImportedFlow:
    """Return the flow under the key that it is to have, or raise if its name is taken."""
    videos = dataset.manifest.videos
    earlier = imported_flows(dataset.cache.workspace, dataset.name).get(name)
    if earlier is None or earlier == flow:
        return flow
    # The same files keep a key that was made from their sizes, so that no model is retrained.
    legacy = dataclasses.replace(flow, files_digest=_sizes_digest(videos, folders))
    if legacy == earlier and _is_stored(dataset.cache, legacy, videos, whole=replace):
        return legacy
    if not replace:
        raise InputError(
            f"{dataset.name} has other flow named {name}. Give another --name, or --replace."
        )
    return flow


def import_flow(
    dataset: Dataset,
    root: Path,
    name: str,
    bound_px: float,
    pad: bool,
    replace: bool,
    reporter: Reporter,
) -> int:
    """Cache the flow below `root` under a name, and return the index that its files count from.

    Flow that had the name stays in use until the new flow is whole.
    """
    root = root.expanduser().absolute()
    _check_arguments(name, bound_px, root)
    if name in dataset.manifest.flow_definitions:
        raise InputError(f"{dataset.name} was prepared with {name} flow. Choose another name.")
    workspace = dataset.cache.workspace
    videos = dataset.manifest.videos
    with workspace.using(reporter):
        folders = find_flow_folders(root, dataset, reporter)
        if not folders:
            raise InputError(
                f"{root} has no folder such as {videos[0].id}, with flow_x_00001.jpg in it."
            )
        # One extractor made them all, so a folder that starts later has lost a file.
        has_zero = any(0 in each for folder in folders.values() for each in folder.indices.values())
        start = 0 if has_zero else 1
        _refuse_gaps(videos, folders, start, pad)
        files = {}
        for video in videos:
            folder = folders[video.id]
            files[video.path, video.reading] = FlowFiles(
                folder=folder.path,
                patterns=(folder.patterns["x"], folder.patterns["y"]),
                indices=range(start, folder.last + 1),
                count=_flow_count(video),
            )
        flow = ImportedFlow(float(bound_px), _bytes_digest(videos, folders, reporter), files)
        with workspace.changing(dataset.name, reporter):
            flow = _flow_to_store(dataset, flow, folders, name, replace)
            _note_miscounts(videos, files, reporter)
            bad = build(dataset.cache, [flow], videos, reporter, device="cpu")
            if bad:
                raise bad_videos_error(bad, len(videos), "Mend those files and import it again.")
            ImportRecord(flow.bound_px, flow.files_digest).save(workspace, dataset.name, name)
    return start
