"""Small frames of test videos, to embed in a page."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from PIL import Image

from actbench._utils.arrays import Bytes
from actbench.cache.video import Video
from actbench.datasets.manifest import Manifest
from actbench.errors import VideoError
from actbench.video.decoder import Decoder

_HEIGHT_PX = 180
_LATEST_FRAME = 100


def _data_url(frame: Bytes) -> str:
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _stills_of_file(videos: Sequence[Video], decoder: Decoder) -> Iterator[tuple[str, str]]:
    """Yield the id and data URL of each of one file's clips, from a single pass."""
    videos[0].check_unchanged()
    left = [min((video.frames or 0) // 2, _LATEST_FRAME) + 1 for video in videos]
    limit = left[0] if len(videos) == 1 else None
    readings = [video.reading for video in videos]
    for clip, frame, _ in decoder.clips(videos[0].path, readings, False, _HEIGHT_PX, limit):
        if clip is not None and frame is not None:
            left[clip] -= 1
            if left[clip] == 0:
                yield videos[clip].id, _data_url(frame)


def stills(manifest: Manifest, ids: Iterable[str]) -> dict[str, str]:
    """Return a JPEG data URL by id, for those videos whose files are still there."""
    videos = {video.id: video for video in manifest.videos}
    by_file = defaultdict(list)
    for video_id in dict.fromkeys(ids):
        by_file[videos[video_id].path].append(videos[video_id])
    found: dict[str, str] = {}
    with Decoder() as decoder:
        for of_one_file in by_file.values():
            with suppress(VideoError):
                found.update(_stills_of_file(of_one_file, decoder))
    return found
