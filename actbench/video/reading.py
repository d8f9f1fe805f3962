"""Decodes a file inside the worker process. One pass through PyAV gives its count and pixels."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import av
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.stream import Disposition
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from actbench._utils.arrays import MAX_SIDE_PX, Array
from actbench._utils.opencv import cv2
from actbench.errors import VideoError
from actbench.video.containers import check_container, ends_in_zeros
from actbench.video.info import VideoInfo

MAX_FRAMES = 1_000_000
MIN_SIDE_PX = 8
MAX_ASPECT = 8  # frames are shrunk by their short side
_MAX_REAL_FPS = 500
_MAX_PADDING_PACKETS = 2  # some encoders end a whole file with packets that hold no picture

# No playlists: FFmpeg would open the files and addresses in one.
_FORMATS = "asf,avi,dv,flv,gif,matroska,mov,mpeg,mpegts,mxf,ogg,yuv4mpegpipe"
_FORMATS_WITH_A_LENGTH = ("avi", "matroska", "mov")  # FFmpeg may only guess that of the others
_BROADCAST_FORMATS = ("mpeg", "mpegts")  # they have no header, and can start or stop anywhere

_STILL_PICTURES = Disposition.attached_pic | Disposition.timed_thumbnails
_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_WIDE_PRIMARIES = (ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432)


@contextmanager
def open_video(path: Path) -> Iterator["VideoReader"]:
    """Open a file for one pass. Raise `VideoError` if it is no video, or is visibly cut short."""
    check_container(path)
    try:
        container = av.open(
            str(path), container_options={"format_whitelist": _FORMATS}, metadata_errors="ignore"
        )
    except av.FFmpegError as error:
        raise VideoError(path, "it is not a video that FFmpeg can read") from error
    with container:
        yield VideoReader(path, container)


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
        return Disposition.default in stream.disposition, stream.width * stream.height

    return max(streams, key=rank)


class Orientation:
    """The quarter turn or reflection that is nearest to a frame's display matrix."""

    def __init__(self, frame: av.VideoFrame) -> None:
        # `frame.side_data` would make a reference cycle, and keep the frame in memory.
        matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        # FFmpeg shows the pixel (x, y) at (a x + c y, b x + d y).
        a, b, c, d = struct.unpack_from("=2i4x2i", bytes(matrix)) if matrix else (1, 0, 0, 1)
        self.is_mirrored = a * d < b * c
        self._transpose = abs(b) > abs(a)
        self._flip_x = (c if self._transpose else a) < 0
        self._flip_y = (b if self._transpose else d) < 0

    def apply(self, picture: Array) -> Array:
        """Return the picture as a player shows it."""
        if self._transpose:
            picture = cv2.transpose(picture)
        if self._flip_x:
            picture = cv2.flip(picture, 1)
        if self._flip_y:
            picture = cv2.flip(picture, 0)
        return picture


def _shrink(picture: Array, short_side_px: int) -> Array:
    """Return the picture with a short side of at most that length."""
    height, width = picture.shape[:2]
    scale = short_side_px / min(height, width)
    if scale >= 1:
        return picture
    size = round(width * scale), round(height * scale)
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def resized(picture: Array, *, grey: bool, short_side_px: int | None) -> Array:
    """Return a full-size RGB picture at the size that is asked for, and in grey if it is."""
    if short_side_px:
        picture = _shrink(picture, short_side_px)
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) if grey else picture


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


class VideoReader:
    """The main stream of an open file. Its first frame sets the size and orientation of all."""

    def __init__(self, path: Path, container: InputContainer) -> None:
        self._path = path
        self._container = container
        self._format = container.format.name.partition(",")[0]
        self._stream = _main_stream(path, container)
        self._stream.codec_context.thread_count = 1  # videos are decoded side by side instead
        check_size(path, self._stream.width, self._stream.height)
        if self._format in _FORMATS_WITH_A_LENGTH:
            check_length(path, self._declared_frames())
        decoded = self._decode()
        first = next(decoded, None)
        if first is None:
            raise VideoError(path, "it has no frames")
        check_size(path, first.width, first.height)
        self._width = first.width
        self._height = first.height
        self._orientation = Orientation(first)
        self._decoded = chain(iter([first]), decoded)  # a list's iterator lets go of it at its end
        self.info = self._describe(first)

    def _describe(self, first: av.VideoFrame) -> VideoInfo:
        streams = self._container.streams
        best = streams.best("video")
        return VideoInfo(
            declared_frames=self._declared_frames(),
            short_side_px=min(first.width, first.height),
            is_broadcast=self._format in _BROADCAST_FORMATS,
            is_first_stream=self._stream.index == streams.video[0].index,
            is_ffmpeg_best_stream=best is not None and self._stream.index == best.index,
            is_mirrored=self._orientation.is_mirrored,
            is_interlaced=bool(first.interlaced_frame),
            has_wide_colour=(
                first.color_trc in _HDR_TRANSFERS or first.color_primaries in _WIDE_PRIMARIES
            ),
        )

    def frames(self, *, grey: bool, short_side_px: int | None) -> Iterator[Array]:
        """Yield uint8 frames, RGB or grey. Every size is made from the same full-size RGB."""
        reformatter = VideoReformatter()
        for frame in self._decoded:
            picture = self._orientation.apply(self._to_rgb(frame, reformatter))
            yield resized(picture, grey=grey, short_side_px=short_side_px)

    def _to_rgb(self, frame: av.VideoFrame, reformatter: VideoReformatter) -> Array:
        """Convert by the frame's own matrix and range. HDR is not tone-mapped."""
        try:
            rgb = reformatter.reformat(
                frame,
                width=self._width,
                height=self._height,
                format="rgb24",
                interpolation="BICUBIC",
                threads=1,
            )
        except av.FFmpegError as error:
            cause = "FFmpeg cannot convert its colour space to RGB"
            raise VideoError(self._path, cause) from error
        return rgb.to_ndarray()

    def _decode(self) -> Iterator[av.VideoFrame]:
        """Yield every frame that the stream shows, and raise where some are lost."""
        is_broadcast = self._format in _BROADCAST_FORMATS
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
                if packet.size:  # an empty one stands for a dropped frame
                    yield packet
        except av.FFmpegError as error:
            raise VideoError(self._path, f"it is damaged ({error.strerror})") from error
        yield None

    def _declared_frames(self) -> int:
        """Return the count that the headers give or imply, or 0 if they do not."""
        if self._stream.frames:
            return self._stream.frames
        fps = self._stream.average_rate or self._stream.guessed_rate or 0
        if fps > _MAX_REAL_FPS:  # a browser's clock passes for its frame rate
            return 0
        seconds = max(self._container.duration or 0, 0) / av.time_base
        return round(seconds * fps)

    def _damaged(self, count: int) -> VideoError:
        return VideoError(self._path, f"it is damaged, and decoding stops at frame {count:,}")
