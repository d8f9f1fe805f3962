"""Decodes a folder of frames, or a stack, inside the worker process."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.PngImagePlugin import PngImageFile

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.errors import VideoError
from actbench.video.clip import Levels, VideoInfo, VideoMetadata
from actbench.video.frame_folder import frame_files
from actbench.video.stacks import PICTURE_ERRORS, PICTURE_FORMATS, described_axes, has_pages
from actbench.video.transforms import LazyFrame, shrink, stretched
from actbench.video.video_reader import check_length, check_size

_BITS_TAG = 258


def _is_16_bit(image: Image.Image) -> bool:
    """Return whether a picture that is not yet loaded has 16 bits. Its mode tells only for grey."""
    if isinstance(image, PngImageFile):
        return ";16" in str(image.tile[0][3])  # its raw mode, such as RGB;16B
    return image.mode.startswith("I;16") or 16 in getattr(image, "tag_v2", {}).get(_BITS_TAG, ())


def _upright(image: Image.Image) -> Image.Image:
    """Return a picture turned as its tag says. Pillow would copy one that needs no turn."""
    image.load()  # which itself turns a TIFF
    is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    return image if is_upright else ImageOps.exif_transpose(image)


def _count_pages(path: Path, image: Image.Image) -> int:
    """Return a stack's length. Raise a VideoError if its pages are not one for each time."""
    if not has_pages(image):
        raise VideoError(path, "it is one picture, and no video")
    axes = described_axes(image)
    with warnings.catch_warnings(action="error", category=UserWarning):
        pages: int = getattr(image, "n_frames", 1)
    # ImageJ calls the pages of a plain stack slices.
    lengths = (axes.get(axis, 1) for axis in ("frames", "SizeT", "slices", "SizeZ"))
    plain_length = axes.get("images", 1) if "channels" not in axes else 1
    times = next((length for length in lengths if length > 1), plain_length)
    if axes and times != pages:
        described = ", ".join(f"{axis}={length}" for axis, length in axes.items())
        raise VideoError(
            path,
            f"it has {pages:,} pages and says {described}, so a page is not a frame."
            " Save one channel and one plane of it",
        )
    return pages


class PictureReader:
    """The files of a folder, or the pages of a stack. All must have the size of the first."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._files = frame_files(path) if path.is_dir() else []
        self._stack: Image.Image | None = None
        self._count = len(self._files)
        with ExitStack() as resources:
            if not self._files:
                file = resources.enter_context(path.open("rb"))
                with self._wrap_errors("it"):
                    self._stack = Image.open(file, "r", PICTURE_FORMATS)
                    self._count = _count_pages(path, self._stack)
            check_length(path, self._count)
            with self._frame(0) as image:
                is_16_bit = _is_16_bit(image)
            self._shape = self._read(0).shape
            self.close = resources.pop_all().close
        self.info = VideoInfo(self._count, min(self._shape[:2]), is_16_bit)

    def frames_16_bit(self) -> Iterator[Array]:
        """Yield each frame as uint16, grey or RGB."""
        return map(self._read_16_bit, range(self._count))

    def timed_frames(self, levels: Levels | None) -> Iterator[tuple[int, LazyFrame]]:
        """Yield the function that gives each frame as uint8 RGB, after a time of 0."""

        def picture(index: int, short_side_px: int | None, for_grey: bool) -> Array:
            full = stretched(self._read_16_bit(index), levels) if levels else self._read(index)
            if full.shape != self._shape:
                cause = f"{self._name(index)} has another size than {self._name(0)}"
                raise VideoError(self._path, cause)
            return shrink(full, short_side_px)

        return ((0, partial(picture, index)) for index in range(self._count))

    def read_metadata(self) -> VideoMetadata:
        """Return its length and its shape. It has no rate."""
        height, width = self._shape[:2]
        return VideoMetadata(frames=self._count, aspect=round(width / height, 4))

    def _name(self, index: int) -> str:
        return self._files[index].name if self._files else f"page {index + 1}"

    @contextmanager
    def _wrap_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except PICTURE_ERRORS as error:
            raise VideoError(self._path, f"{name} is damaged, or is no picture") from error

    @contextmanager
    def _frame(self, index: int) -> Iterator[Image.Image]:
        """Yield a frame that is not yet decoded."""
        name = self._name(index)
        with self._wrap_errors(name), ExitStack() as resources:
            image = self._stack
            if image:
                image.seek(index)
            else:
                image = resources.enter_context(
                    Image.open(self._files[index], "r", PICTURE_FORMATS)
                )
                if has_pages(image):
                    raise VideoError(self._path, f"{name} has several pages, so it is no frame")
            check_size(self._path, *image.size)
            if image.mode in ("I", "F"):
                raise VideoError(self._path, f"{name} has signed or 32-bit levels")
            yield image

    def _read(self, index: int) -> Array:
        """Return a frame as uint8 RGB. Pillow, unlike OpenCV, refuses one that is cut short."""
        with self._frame(index) as image:
            upright = _upright(image)
            if upright.mode.startswith("I;16"):  # which `convert` would clip, not scale
                return np.dstack([(np.asarray(upright) >> 8).astype(np.uint8)] * 3)
            return np.asarray(upright if upright.mode == "RGB" else upright.convert("RGB"))

    def _read_16_bit(self, index: int) -> Array:
        """Return a frame as uint16. OpenCV reads colour, of which Pillow keeps the high byte."""
        with self._frame(index) as image:
            upright = _upright(image)
            if upright.mode.startswith("I;16"):
                return np.asarray(upright).astype(np.uint16)
        path, page = (self._files[index], 0) if self._files else (self._path, index)
        _, pages = cv2.imreadmulti(str(path), page, 1, flags=cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        if not pages or pages[0].dtype != np.uint16:
            raise VideoError(self._path, f"{self._name(index)} cannot be read with 16 bits")
        return cv2.cvtColor(pages[0], cv2.COLOR_BGR2RGB)
