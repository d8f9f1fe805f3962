"""Decodes a file inside the worker process. One pass through PyAV gives its count and pixels."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.stream import Disposition
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from actbench._utils.arrays import MAX_SIDE_PX, Array
from actbench._utils.opencv import cv2
from actbench.errors import VideoError
from actbench.video.clip import Levels, VideoInfo, VideoMetadata
from actbench.video.containers import check_container, ends_in_zeros
from actbench.video.levels import stretched
from actbench.video.pictures import shrink
from actbench.video.resampling import Picture
from actbench.video.timing import (
    BROADCAST_FORMATS,
    MAX_REAL_FPS,
    MICROSECONDS,
    Clock,
    rounded_rate,
    to_milliseconds,
    usual_rate,
)

MAX_FRAMES = 1_000_000
MIN_SIDE_PX = 8
MAX_ASPECT = 8  # frames are shrunk by their short side
_SQUARE_TOLERANCE = 0.01  # encoders round a pixel's aspect
_MAX_PADDING_PACKETS = 2  # some encoders end a whole file with packets that hold no picture

# No playlists: FFmpeg would open the files and addresses in one.
_FORMATS = "asf,avi,dv,flv,gif,matroska,mov,mpeg,mpegts,mxf,ogg,yuv4mpegpipe"
_FORMATS_WITH_A_LENGTH = ("avi", "matroska", "mov")  # FFmpeg may only guess that of the others

# PyAV 18, the last for Python 3.11, needs this to open a file whose tags are not UTF-8.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
)

_STILL_PICTURES = Disposition.attached_pic | Disposition.timed_thumbnails
_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_WIDE_PRIMARIES = (ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432)


def _open_container(path: Path) -> InputContainer:
    try:
        container: InputContainer = av.open(
            str(path), container_options={"format_whitelist": _FORMATS}, **_ANY_TAGS
        )
    except av.FFmpegError as error:
        raise VideoError(path, "it is not a video that FFmpeg can read") from error
    return container


@contextmanager
def open_video(
    path: Path, square_pixels: bool = True, on_packet: Callable[[], None] = lambda: None
) -> Iterator["VideoReader"]:
    """Open a file for one pass. Raise `VideoError` if it is no video, or is visibly cut short."""
    check_container(path)
    with _open_container(path) as container:
        yield VideoReader(path, container, square_pixels, on_packet)


def _main_stream(path: Path, container: InputContainer) -> av.VideoStream:
    """Return the default video stream: the largest if that leaves a choice, and then the first."""
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context and not stream.disposition & _STILL_PICTURES
    ]
    if not streams:
        raise VideoError(path, "it is not a video that FFmpeg can read")

    def rank(stream: av.VideoStream) -> tuple[bool, int]:
        codec = stream.codec_context
        return Disposition.default in stream.disposition, codec.width * codec.height

    return max(streams, key=rank)


class Orientation:
    """The quarter turn or reflection that is nearest to a frame's display matrix."""

    def __init__(self, frame: av.VideoFrame) -> None:
        # `frame.side_data` would make a reference cycle, and keep the frame in memory.
        matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        # FFmpeg shows the pixel (x, y) at (a x + c y, b x + d y).
        a, b, c, d = struct.unpack_from("=2i4x2i", bytes(matrix)) if matrix else (1, 0, 0, 1)
        self.is_mirrored = a * d < b * c
        self.is_transposed = abs(b) > abs(a)
        self._flip_x = (c if self.is_transposed else a) < 0
        self._flip_y = (b if self.is_transposed else d) < 0

    def apply(self, picture: Array) -> Array:
        """Return the picture as a player shows it."""
        if self.is_transposed:
            picture = cv2.transpose(picture)
        if self._flip_x:
            picture = cv2.flip(picture, 1)
        if self._flip_y:
            picture = cv2.flip(picture, 0)
        return picture


def check_size(path: Path, width: int, height: int) -> None:
    """Raise a VideoError if frames of that size pass the limits."""
    short, long = sorted((width, height))
    if not short:  # FFmpeg found no picture to measure, so decoding will say what is wrong
        return
    if short < MIN_SIDE_PX or long > min(MAX_SIDE_PX, MAX_ASPECT * max(short, 256)):
        raise VideoError(
            path,
            f"it is {width}x{height}, and the limits are {MIN_SIDE_PX} to"
            f" {MAX_SIDE_PX} px a side and a shape of {MAX_ASPECT} to 1",
        )


def check_length(path: Path, count: int) -> None:
    """Raise a VideoError if that many frames pass the limit."""
    if count > MAX_FRAMES:
        raise VideoError(path, f"it passes the limit of {MAX_FRAMES:,} frames")


def _deep_format(frame: av.VideoFrame) -> str:
    """Return the pixel format that keeps a frame's 16 bits."""
    return "rgb48le" if len(frame.format.components) > 2 else "gray16le"


class VideoReader:
    """The main stream of an open file. Its first frame sets the size and orientation of all."""

    def __init__(
        self,
        path: Path,
        container: InputContainer,
        square_pixels: bool,
        on_packet: Callable[[], None],
    ) -> None:
        self._path = path
        self._on_packet = on_packet
        self._container = container
        self._format = container.format.name.partition(",")[0]
        self._stream = _main_stream(path, container)
        codec = self._stream.codec_context
        codec.thread_count = 1  # videos are decoded side by side instead
        check_size(path, codec.width, codec.height)
        if self._format in _FORMATS_WITH_A_LENGTH:
            check_length(path, self._declared_frames())
        self._clock = Clock(container, self._stream)
        decoded = self._decode()
        first = next(decoded, None)
        if first is None:
            raise VideoError(path, "it has no frames")
        check_size(path, first.width, first.height)
        pixel_aspect = float(self._stream.sample_aspect_ratio or 1)
        self._has_square_pixels = abs(pixel_aspect - 1) <= _SQUARE_TOLERANCE
        self._width = first.width
        self._height = first.height
        if square_pixels and not self._has_square_pixels:
            self._width = max(round(first.width * pixel_aspect), 1)
            check_size(path, self._width, self._height)
        self._orientation = Orientation(first)
        self._decoded = chain(iter([first]), decoded)  # a list's iterator lets go of it at its end
        self.info = self._describe(first)

    def _describe(self, first: av.VideoFrame) -> VideoInfo:
        streams = self._container.streams
        best = streams.best("video")
        return VideoInfo(
            declared_frames=self._declared_frames(),
            short_side_px=min(first.width, first.height),
            is_broadcast=self._format in BROADCAST_FORMATS,
            is_first_stream=self._stream.index == streams.video[0].index,
            is_ffmpeg_best_stream=best is not None and self._stream.index == best.index,
            is_mirrored=self._orientation.is_mirrored,
            is_interlaced=bool(first.interlaced_frame),
            has_wide_colour=(
                first.color_trc in _HDR_TRANSFERS or first.color_primaries in _WIDE_PRIMARIES
            ),
            is_16_bit=first.format.components[0].bits == 16,
        )

    def deep_frames(self) -> Iterator[Array]:
        """Yield each frame as uint16, grey or RGB. It ends the pass."""
        reformatter = VideoReformatter()
        return (self._convert(frame, reformatter, _deep_format(frame)) for frame in self._decoded)

    def timed_frames(
        self, short_side_px: int | None, levels: Levels | None = None
    ) -> Iterator[tuple[int, Picture]]:
        """Yield each frame's time in microseconds, and the function that gives it as uint8 RGB.

        Every size is made from the same full-size RGB.
        """
        reformatter = VideoReformatter()

        def picture(frame: av.VideoFrame) -> Array:
            if levels:
                rgb = stretched(self._convert(frame, reformatter, _deep_format(frame)), levels)
            else:
                rgb = self._convert(frame, reformatter, "rgb24")
            return shrink(self._orientation.apply(rgb), short_side_px)

        origin = None
        for frame in self._decoded:
            time_us = self._clock.frame_time(frame)
            if origin is None:
                origin = self._clock.origin(time_us)
            yield time_us - origin, partial(picture, frame)

    def survey(self) -> VideoMetadata:
        """Return the rate, the length and the shape, from the packets' times. It ends the pass."""
        first_us = self._clock.frame_time(next(self._decoded))
        with _open_container(self._path) as container:
            stream = container.streams[self._stream.index]
            assert isinstance(stream, av.VideoStream)
            packets = self._sound_packets(container, stream)
            times, end_us = Clock(container, stream).packet_times(packets, first_us)
        if self.info.is_interlaced and len(times) > 2:  # each field may have its own packet
            second = next(self._decoded, None)
            if second and self._clock.frame_time(second) - first_us > 1.5 * (times[1] - times[0]):
                times = times[::2]
        fps, is_steady = usual_rate(times, self._clock.header_rates)
        if fps:
            end_us = max(end_us, int(times[-1]) + round(MICROSECONDS / fps))
        true_fps = rounded_rate(times)
        aspect = self._width / self._height
        return VideoMetadata(
            frames=len(times),
            aspect=round(1 / aspect if self._orientation.is_transposed else aspect, 4),
            fps=true_fps or fps,
            duration_ms=to_milliseconds(end_us - self._clock.origin(first_us)),
            is_steady=is_steady or bool(true_fps),
            has_square_pixels=self._has_square_pixels,
            has_rounded_times=bool(true_fps),
        )

    def _sound_packets(
        self, container: InputContainer, stream: av.VideoStream
    ) -> Iterator["av.Packet[av.VideoStream]"]:
        """Yield the packets up to any damage, which decoding will name."""
        with suppress(av.FFmpegError):
            for count, packet in enumerate(container.demux(stream)):
                check_length(self._path, count // 2)
                self._on_packet()
                if packet.size:
                    yield packet

    def _convert(self, frame: av.VideoFrame, reformatter: VideoReformatter, pixels: str) -> Array:
        """Convert by the frame's own matrix and range. HDR is not tone-mapped."""
        try:
            rgb = reformatter.reformat(
                frame,
                width=self._width,
                height=self._height,
                format=pixels,
                interpolation="BICUBIC",
                threads=1,
            )
        except av.FFmpegError as error:
            cause = "FFmpeg cannot convert its colour space to RGB"
            raise VideoError(self._path, cause) from error
        return rgb.to_ndarray()

    def _decode(self) -> Iterator[av.VideoFrame]:
        """Yield every frame that the stream shows, and raise where some are lost."""
        is_broadcast = self._format in BROADCAST_FORMATS
        count = 0
        failures = 0
        last_is_partial = False
        for packet in self._packets():
            try:
                frames = self._stream.codec_context.decode(packet)
            except av.FFmpegError:
                # A recording of a broadcast starts with packets that need earlier ones.
                if count or not is_broadcast:
                    failures += 1
                continue
            if failures and frames and packet is not None:
                raise self._damaged(count)
            # The frames that a decoder holds back come out together at the end.
            is_partial = any(frame.is_corrupt for frame in frames)
            last_is_partial = is_partial or (last_is_partial and packet is None)
            for frame in frames:
                count += 1
                check_length(self._path, count)
                yield frame
        if is_broadcast and (failures or last_is_partial):
            raise VideoError(self._path, "the file is cut short, in the middle of a frame")
        # A shortfall alone proves nothing, since a trimmed MP4 keeps frames that it does not show.
        falls_short = self._declared_frames() - count > _MAX_PADDING_PACKETS
        if failures > _MAX_PADDING_PACKETS or (falls_short and ends_in_zeros(self._path)):
            raise self._damaged(count)

    def _packets(self) -> Iterator["av.Packet[av.VideoStream] | None"]:
        """Yield the stream's packets, and then None, which drains the decoder."""
        try:
            for packet in self._container.demux(self._stream):
                self._on_packet()
                if packet.size:  # an empty one stands for a dropped frame
                    self._clock.mend(packet)
                    yield packet
        except av.FFmpegError as error:
            raise VideoError(self._path, f"it is damaged ({error.strerror})") from error
        yield None

    def _declared_frames(self) -> int:
        """Return the count that the headers give or imply, or 0 if they do not."""
        if self._stream.frames:
            return self._stream.frames
        fps = self._stream.average_rate or self._stream.guessed_rate or 0
        if fps > MAX_REAL_FPS:  # a browser's clock passes for its frame rate
            return 0
        seconds = max(self._container.duration or 0, 0) / av.time_base
        return round(seconds * fps)

    def _damaged(self, count: int) -> VideoError:
        return VideoError(self._path, f"it is damaged, and decoding stops at frame {count:,}")
