"""A test clip above the training clip that makes it suspect, in a few frames of each."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from actbench._utils.arrays import nearest_indices
from actbench._utils.records import digest
from actbench._utils.text_table import one_line
from actbench.datasets.manifest import Video
from actbench.representations.signatures import FRAMES
from actbench.video.decoder import Decoder

MAX_PICTURES = 500
_CELL_PX = (200, 150)
_TITLE_PX = 24


def _strip(video: Video, title: str, decoder: Decoder) -> Image.Image:
    """Return a title above the frames that a signature is made of."""
    count = video.frames or decoder.survey(video.path).frames
    numbers = sorted(set(nearest_indices(count, FRAMES).tolist()))
    frames = decoder.frames(video.path, False, _CELL_PX[1], len(numbers), video.reading, numbers)
    strip = Image.new("RGB", (FRAMES * _CELL_PX[0], _TITLE_PX + _CELL_PX[1]), (32, 32, 32))
    ImageDraw.Draw(strip).text((4, 4), one_line(title), font=ImageFont.load_default(14))
    for place, frame in enumerate(frames):
        strip.paste(
            ImageOps.pad(Image.fromarray(frame), _CELL_PX), (place * _CELL_PX[0], _TITLE_PX)
        )
    return strip


def save_pair_pictures(
    pairs: Mapping[tuple[str, str], str], videos: Mapping[str, Video], folder: Path
) -> list[Path]:
    """Write a JPEG file for each of the first pairs of a test and a training clip, by its kind."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    with Decoder() as decoder:
        for (test, train), kind in islice(pairs.items(), MAX_PICTURES):
            above = _strip(videos[test], f"Test ({kind}): {test}", decoder)
            below = _strip(videos[train], f"Training: {train}", decoder)
            page = Image.new("RGB", (above.width, 2 * above.height))
            page.paste(above)
            page.paste(below, (0, above.height))
            # The name comes from the pair, so that it never is that of another file.
            name = "-".join(kind.replace(",", "").split())
            paths.append(folder / f"{name}-{digest([test, train])[:12]}.jpg")
            page.save(paths[-1], quality=85)
    return paths
