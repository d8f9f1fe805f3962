"""Video files in the formats that cameras and editors write."""

from fractions import Fraction

import av


def encode_video(
    path, frames, codec="libx264", pixels="yuv420p", rate=25, rotation=0, times=None, **options
):
    """Frames are grey or RGB. `times` gives each one's tick, and `options` go to the container."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, Fraction(rate))
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt, stream.bit_rate = pixels, 2_000_000
        if codec == "libx265":
            stream.options = {"x265-params": "log-level=none"}
        if rotation:
            stream.set_display_rotation(rotation)
        for index, frame in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(frame, "gray" if frame.ndim == 2 else "rgb24")
            picture.pts = times[index] if times else index
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path
