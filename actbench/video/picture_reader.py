"""Decodes a folder of frames inside the worker process."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from actbench._utils.arrays import Array
from actbench.errors import VideoError
from actbench.video.clip import Survey
from actbench.video.frame_folder import frame_files
from actbench.video.info import VideoInfo
from actbench.video.pictures import shrink
from actbench.video.reading import check_length, check_size
from actbench.video.resampling import Picture

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")


class PictureReader:
    """The frames of a folder. All must have the size of the first."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = frame_files(folder)
        check_length(folder, len(self._files))
        self._shape = self._read(self._files[0]).shape
        self.info = VideoInfo(
            declared_frames=len(self._files),
            short_side_px=min(self._shape[:2]),
            is_broadcast=False,
            is_first_stream=True,
            is_ffmpeg_best_stream=True,
            is_mirrored=False,
            is_interlaced=False,
            has_wide_colour=False,
        )

    def timed_frames(self, short_side_px: int | None) -> Iterator[tuple[int, Picture]]:
        """Yield the function that gives each frame as uint8 RGB, after a time of 0."""

        def picture(path: Path) -> Array:
            full = self._read(path)
            if full.shape != self._shape:
                first = self._files[0].name
                raise VideoError(self._folder, f"{path.name} has another size than {first}")
            return shrink(full, short_side_px)

        return ((0, partial(picture, path)) for path in self._files)

    def survey(self) -> Survey:
        """Return its length and its shape. It has no rate."""
        height, width = self._shape[:2]
        return Survey(frames=len(self._files), aspect=round(width / height, 4))

    def _read(self, path: Path) -> Array:
        """Return a picture as RGB. Pillow, unlike OpenCV, refuses one that is cut short."""
        try:
            with Image.open(path, formats=_FORMATS) as image:
                check_size(self._folder, *image.size)
                ImageOps.exif_transpose(image, in_place=True)
                if image.mode.startswith("I;16"):  # which `convert` would clip, not scale
                    return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
                if image.mode in ("I", "F"):
                    raise VideoError(self._folder, f"{path.name} has 32-bit levels")
                return np.asarray(image.convert("RGB"))
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise VideoError(self._folder, f"{path.name} is damaged, or is no picture") from error
