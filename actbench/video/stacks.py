"""A stack is one picture file that holds a video: a TIFF of pages, or an animated PNG or WebP."""

import re
import struct
import warnings
from pathlib import Path

from PIL import Image

STACK_SUFFIXES = (".tif", ".tiff", ".png", ".webp")  # a JPEG's further pictures are only previews
PICTURE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
# What Pillow raises for a damaged file. It only warns of a TIFF whose list of pages breaks off.
PICTURE_ERRORS = (
    *(OSError, SyntaxError, ValueError, TypeError, EOFError, KeyError, struct.error),
    *(Image.DecompressionBombError, UserWarning),
)
_DESCRIPTION_TAG = 270
_AXIS = re.compile(r'\b(images|channels|slices|frames|Size[CZT])="?(\d{1,9})')


def described_axes(image: Image.Image) -> dict[str, int]:
    """Return the lengths of the axes that ImageJ or OME gives in a TIFF's first page."""
    description = str(getattr(image, "tag_v2", {}).get(_DESCRIPTION_TAG, ""))
    if not description.startswith("ImageJ=") and "<OME" not in description:
        return {}
    return {axis: int(length) for axis, length in _AXIS.findall(description)}


def has_pages(image: Image.Image) -> bool:
    """Return whether a picture that was just opened has more frames than its first."""
    if image.format != "TIFF":
        return image.format in ("PNG", "WEBP") and getattr(image, "is_animated", False)
    if not getattr(image, "is_animated", False):
        return described_axes(image).get("images", 1) > 1  # ImageJ lists one page past 4 GB
    size = image.size
    image.seek(1)
    is_thumbnail = image.width < size[0] and image.height < size[1]
    image.seek(0)
    return not is_thumbnail


def is_stack(path: Path) -> bool:
    """Return whether a file is a stack, from its headers. So is one whose next page is damaged."""
    if not path.name.lower().endswith(STACK_SUFFIXES):
        return False
    is_animated = False
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(path, "r", PICTURE_FORMATS) as image,
        ):
            is_animated = getattr(image, "is_animated", False)
            return has_pages(image)
    except PICTURE_ERRORS:
        return is_animated
