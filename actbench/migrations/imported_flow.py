"""Flow that the first release exported or imported."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from actbench._utils.records import digest
from actbench.cache.store import Cache
from actbench.cache.video import Video
from actbench.representations.imported import ImportedFlow


def first_release_folders(ids: Iterable[str]) -> dict[str, str]:
    """Return the videos' ids by the folders that it exported them to."""

    def escaped(part: str) -> str:
        changed = re.sub(r"[\s/\\]|^\.", "_", part)
        return part if changed == part else f"{changed}-{digest(part)[:6]}"

    return {"/".join(map(escaped, video_id.split("/", 1))): video_id for video_id in ids}


def flow_keyed_by_sizes(
    cache: Cache,
    flow: ImportedFlow,
    earlier: ImportedFlow,
    files: Mapping[Video, Callable[[], list[tuple[Path, str, int]]]],
    whole: bool,
) -> ImportedFlow | None:
    """Return the flow under the earlier key, if that is a digest of these same files' sizes.

    Importing them again then keeps that key, so that no model is trained again.

    Args:
        files: For each video, what lists the path, axis and index of its files.
        whole: Whether all the earlier arrays must still be cached. Any that are must be equal.
    """
    digests = []
    for video, list_files in files.items():
        sizes = [(axis, index, path.stat().st_size) for path, axis, index in list_files()]
        digests.append((video.sha256, digest(sizes)))
    flow = replace(flow, files_digest=digest(sorted(digests)))
    cached = [video for video in files if flow == earlier and cache.has(flow, video.sha256)]
    if not cached or (whole and len(cached) < len(files)):
        return None
    for video in cached:
        array = cache.open(flow, video.sha256)
        read = flow.read_files(video.path, video.reading)
        if not all(map(np.array_equal, array.items(0, len(array)), read)):
            return None
    return flow
