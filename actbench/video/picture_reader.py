"""Decodes a folder of frames inside the worker process."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from actbench._utils.arrays import Array
from actbench.errors import VideoError
from actbench.video.frame_folder import frame_files
from actbench.video.info import VideoInfo
from actbench.video.reading import check_length, check_size, resized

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

    def frames(self, *, grey: bool, short_side_px: int | None) -> Iterator[Array]:
        """Yield uint8 frames, RGB or grey."""
        for path in self._files:
            picture = self._read(path)
            if picture.shape != self._shape:
                first = self._files[0].name
                raise VideoError(self._folder, f"{path.name} has another size than {first}")
            yield resized(picture, grey=grey, short_side_px=short_side_px)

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
