"""Encodes RGB frames as a video, through PyAV."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from typing import IO

import numpy as np

from actbench._utils.arrays import Bytes

DEFAULT_FPS = 25


def encode_frames(
    target: str | IO[bytes],
    frames: Iterable[Bytes],
    *,
    container_format: str,
    codec: str,
    pixel_format: str,
    fps: Fraction | int = DEFAULT_FPS,
    options: dict[str, str] | None = None,
) -> None:
    """Write uint8 RGB frames (h, w, 3) of one size to a path or a file, one at a time."""
    import av

    remaining = iter(frames)
    first = next(remaining)
    with av.open(target, "w", format=container_format) as container:
        stream = container.add_stream(codec, rate=fps, options=options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.height, encoder.width = first.shape[:2]
        encoder.pix_fmt = pixel_format
        for frame in chain([first], remaining):
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24")
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


def encode_mp4(
    target: str | IO[bytes],
    frames: Iterable[Bytes],
    *,
    fps: Fraction | int = DEFAULT_FPS,
    options: dict[str, str] | None = None,
) -> None:
    """Write frames as H.264. It needs even sides, so an odd one repeats its last pixels."""
    padded = (
        np.pad(frame, ((0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)), mode="edge")
        for frame in frames
    )
    encode_frames(
        target,
        padded,
        container_format="mp4",
        codec="h264",
        pixel_format="yuv420p",
        fps=fps,
        options=options,
    )
