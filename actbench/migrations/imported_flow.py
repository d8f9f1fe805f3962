"""Flow that the first release imported, under a digest of its files' sizes and not their bytes.

Importing the same files again keeps that key, so that no model is trained again.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from actbench._utils.records import digest
from actbench.cache.store import Cache
from actbench.representations.imported import ImportedFlow
from actbench.video.clip import ClipSpec


def flow_keyed_by_sizes(
    flow: ImportedFlow, files: Iterable[tuple[str, list[tuple[Path, str, int]]]]
) -> ImportedFlow:
    """Return the flow under that key, given each video's hash and files: path, axis and index."""
    digests = []
    for sha256, video_files in files:
        sizes = [(axis, index, path.stat().st_size) for path, axis, index in video_files]
        digests.append((sha256, digest(sizes)))
    return replace(flow, files_digest=digest(sorted(digests)))


def is_cached(
    cache: Cache, flow: ImportedFlow, clips: Mapping[str, tuple[Path, ClipSpec]], whole: bool
) -> bool:
    """Return whether the cached arrays equal the flow's files. Unless `whole`, some may be gone."""
    cached = [sha256 for sha256 in clips if cache.has(flow, sha256)]
    if not cached or (whole and len(cached) < len(clips)):
        return False
    for sha256 in cached:
        array = cache.open(flow, sha256)
        pairs = zip(array.items(0, len(array)), flow.read_files(*clips[sha256]), strict=False)
        if not all(np.array_equal(stored, read) for stored, read in pairs):
            return False
    return True
