"""Writes one video's flow in the formats that other tools read, a pair at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array, Floats
from actbench._utils.opencv import cv2
from actbench.flow.colours import colour_wheel
from actbench.flow.encodings import XY
from actbench.video.writing import DEFAULT_FPS, encode_mp4

DENSEFLOW_BOUND_PX = 20.0

_JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 95)
_FLO_TAG = b"PIEH"
_BOUNDS_PER_SIDE = 32  # full colour is then 8 px at a side of 256


@dataclass(frozen=True)
class Style:
    """What a format may need besides the flow."""

    bound_px: float | None = None  # None for the format's own
    fps: float | None = None


def denseflow_jpegs(encoded: Array, index: int) -> Iterator[tuple[str, Array]]:
    """Yield the name and bytes of the two files for one flow in the `xy` encoding."""
    for channel, axis in enumerate("xy"):
        _, jpeg = cv2.imencode(".jpg", encoded[..., channel], _JPEG_OPTIONS)
        yield f"flow_{axis}_{index:05}.jpg", jpeg


def _write_npy(path: Path, flows: Iterator[Floats], style: Style) -> None:
    shape: tuple[int, ...] = ()
    with path.open("wb") as file:

        def write_header(count: int) -> None:
            """NumPy pads it, so that its size does not depend on the count."""
            header = {"descr": "<f4", "fortran_order": False, "shape": (count, *shape)}
            np.lib.format.write_array_header_1_0(file, header)

        count = 0
        for flow in flows:
            if not count:
                shape = flow.shape
                write_header(0)
            file.write(flow.astype("<f4").tobytes())
            count += 1
        file.seek(0)
        write_header(count)


def _write_flo(folder: Path, flows: Iterator[Floats], style: Style) -> None:
    folder.mkdir()
    for index, flow in enumerate(flows):
        height, width = flow.shape[:2]
        header = _FLO_TAG + np.array([width, height], "<i4").tobytes()
        (folder / f"flow_{index:05}.flo").write_bytes(header + flow.astype("<f4").tobytes())


def _write_jpegs(folder: Path, flows: Iterator[Floats], style: Style) -> None:
    folder.mkdir()
    encoding = XY(style.bound_px or DENSEFLOW_BOUND_PX)
    for index, flow in enumerate(flows):
        for name, jpeg in denseflow_jpegs(encoding.encode(flow), index):
            (folder / name).write_bytes(jpeg.tobytes())


def _write_video(path: Path, flows: Iterator[Floats], style: Style) -> None:
    first = next(flows)
    bound_px = style.bound_px or min(first.shape[:2]) / _BOUNDS_PER_SIDE
    pictures = (colour_wheel(flow, bound_px) for flow in chain([first], flows))
    fps = Fraction(style.fps or DEFAULT_FPS).limit_denominator(1001)
    encode_mp4(str(path.absolute()), pictures, fps=fps)


@dataclass(frozen=True)
class FlowFormat:
    """A way to write flow: as one file, or as a folder if it has no suffix."""

    write: Callable[[Path, Iterator[Floats], Style], None]
    suffix: str = ""
    has_bound: bool = False
    bytes_per_pixel: int = 0  # where that is fixed


FLOW_FORMATS = {
    "npy": FlowFormat(_write_npy, ".npy", bytes_per_pixel=8),
    "flo": FlowFormat(_write_flo, bytes_per_pixel=8),
    "jpg": FlowFormat(_write_jpegs, has_bound=True),
    "video": FlowFormat(_write_video, ".flow.mp4", has_bound=True),
}
