"""Small frames of test videos, to embed in a page."""

import base64
import io
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from PIL import Image

from actbench._utils.arrays import Bytes
from actbench.datasets.manifest import Manifest
from actbench.errors import VideoError
from actbench.video.decoder import Decoder

_HEIGHT_PX = 180
_LATEST_FRAME = 100


def _data_url(frame: Bytes) -> str:
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def stills(manifest: Manifest, ids: Iterable[str]) -> dict[str, str]:
    """Return a JPEG data URL by id, for those videos whose files are still there."""
    videos = {video.id: video for video in manifest.videos}
    found = {}
    with Decoder() as decoder:
        for video in (videos[each] for each in dict.fromkeys(ids)):
            with suppress(VideoError):
                video.check_unchanged()
                count = min((video.frames or 0) // 2, _LATEST_FRAME) + 1
                for frame in deque(decoder.frames(video.path, False, _HEIGHT_PX, count), 1):
                    found[video.id] = _data_url(frame)
    return found
