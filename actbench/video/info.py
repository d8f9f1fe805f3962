"""What is known of a video before it is decoded whole."""

from dataclasses import dataclass


@dataclass(frozen=True)
class VideoInfo:
    """What a file's headers and first frame say about the stream that is read."""

    declared_frames: int  # may be a few too high, and is 0 if the headers do not say
    short_side_px: int
    is_broadcast: bool  # an MPEG program or transport stream, such as MPG or MTS
    is_first_stream: bool  # of the file's video streams, cover art included
    is_ffmpeg_best_stream: bool  # the choice of `av_find_best_stream`
    is_mirrored: bool  # by its display matrix
    is_interlaced: bool
    has_wide_colour: bool  # HDR, or a gamut such as BT.2020 or P3
    is_16_bit: bool
