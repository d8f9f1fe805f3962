"""Video files in the formats that cameras and editors write."""

from fractions import Fraction

import av
import numpy as np

INTERLACED = {"flags": "+ildct+ilme"}
HLG = {"colorspace": 9, "color_primaries": 9, "color_trc": 18}


def encode_video(
    path,
    frames,
    codec="libx264",
    pixels="yuv420p",
    rate=25,
    rotation=0,
    times=None,
    *,
    mirror=False,
    tags=None,
    encoder=None,
    audio=None,
    **options,
):
    """Write grey or RGB frames. `times` gives each one's tick, and `audio` a codec for silence.

    `tags` are set on the encoder, `encoder` holds its options, and `options` go to the container.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        stream = _add_stream(container, frames, codec, pixels, rate)
        stream.codec_context.options = stream.codec_context.options | (encoder or {})
        for name, value in (tags or {}).items():
            setattr(stream.codec_context, name, value)
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        if audio:
            _write_silence(container, audio, seconds=len(frames) / rate)
        _write_frames(container, stream, frames, times)
    return path


def numbered(count):
    """Grey frames that each show their own number, as 12 stripes."""
    bits = (np.arange(count)[:, None] >> np.arange(12)) & 1
    return np.tile(np.repeat(255 * bits, 8, axis=1)[:, None], (1, 32, 1)).astype(np.uint8)


def numbers_in(frames):
    """The inverse of `numbered`, for grey or RGB frames."""
    rows = (frame[16, 4::8].reshape(12, -1)[:, 0] for frame in frames)
    return [int((row > 127) @ (1 << np.arange(12))) for row in rows]


def encode_streams(path, *streams):
    """Write a video stream for each pair of frames and disposition."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        added = [_add_stream(container, frames) for frames, _ in streams]
        for stream, (_, disposition) in zip(added, streams, strict=True):
            stream.disposition = disposition
        for stream, (frames, _) in zip(added, streams, strict=True):
            _write_frames(container, stream, frames)
    return path


def _add_stream(container, frames, codec="libx264", pixels="yuv420p", rate=25):
    stream = container.add_stream(codec, Fraction(rate))
    context = stream.codec_context
    context.height, context.width = frames[0].shape[:2]
    context.pix_fmt = pixels
    context.bit_rate = 2_000_000
    if codec == "libx265":
        stream.codec_context.options = {"x265-params": "log-level=none"}
    if codec.startswith("libvpx"):
        stream.codec_context.options = {"deadline": "realtime"}
    return stream


def _write_frames(container, stream, frames, times=None):
    for index, frame in enumerate(frames):
        picture = av.VideoFrame.from_ndarray(frame, "gray" if frame.ndim == 2 else "rgb24")
        picture.pts = times[index] if times else index
        container.mux(stream.encode(picture))
    container.mux(stream.encode())


def _write_silence(container, codec, seconds):
    stream = container.add_stream(codec, 44100, layout="mono")
    stream.codec_context.bit_rate = 64_000
    samples = np.zeros((1, int(44100 * seconds)), np.int16)
    sound = av.AudioFrame.from_ndarray(samples, "s16", "mono")
    sound.sample_rate = 44100
    sound.pts = 0
    container.mux(stream.encode(sound))
    container.mux(stream.encode())
