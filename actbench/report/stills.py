"""Small frames of test videos, to embed in a page."""

import base64
import io
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from PIL import Image

from actbench.datasets.manifest import Manifest
from actbench.errors import VideoError
from actbench.video.decoder import Decoder

_HEIGHT_PX, _LATEST_FRAME = 180, 100


def stills(manifest: Manifest, ids: Iterable[str]) -> dict[str, str]:
    """Data addresses of JPEGs by id, for those videos whose files are still there."""
    videos, found = {video.id: video for video in manifest.videos}, {}
    with Decoder() as decoder:
        for video in (videos[each] for each in dict.fromkeys(ids)):
            with suppress(VideoError):
                video.check_unchanged()
                count = min((video.frames or 0) // 2, _LATEST_FRAME) + 1
                for frame in deque(decoder.frames(video.path, False, _HEIGHT_PX, count), 1):
                    Image.fromarray(frame).save(file := io.BytesIO(), "JPEG", quality=80)
                    found[video.id] = (
                        f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
                    )
    return found
