"""Videos as cameras, browsers and editors write them, whole and spoiled."""

import os

import av
import numpy as np
import pytest

from actbench.errors import VideoError
from actbench.video.decoder import Decoder
from tests.helpers import run_python, shifting
from tests.videos import encode_video

FRAMES = shifting(40, (2, 0), (96, 128))
FORMATS = {
    "h264.mp4": {},
    "h264.mov": {},
    "h264.mkv": {},
    "h264.mts": {},
    "streaming.mp4": {"movflags": "faststart"},
    "fragments.mp4": {"movflags": "frag_keyframe+empty_moov"},
    "ten-bit.mp4": {"codec": "libx265", "pixels": "yuv420p10le"},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "browser.webm": {"codec": "libvpx", "live": "1"},
    "mjpeg.avi": {"codec": "mjpeg", "pixels": "yuvj420p"},
    "grey.mkv": {"codec": "ffv1", "pixels": "gray"},
    "grey.avi": {"codec": "rawvideo", "pixels": "gray"},
    "slow.mp4": {"rate": 1},
    "quick.mp4": {"rate": 240},
    "uneven.mp4": {"times": [i * i for i in range(40)]},
}


@pytest.fixture(scope="module")
def decoder():
    with Decoder() as decoder:
        yield decoder


def assert_close(found, wanted):
    """A wrong frame is some 30 levels away."""
    assert np.shape(found) == wanted.shape
    assert np.abs(np.array(found, int) - wanted).mean(axis=(1, 2)).max() < 8


@pytest.mark.parametrize("name", FORMATS)
def test_every_frame_comes_once(tmp_path, decoder, name):
    path = encode_video(tmp_path / name, FRAMES, **FORMATS[name])
    assert_close(list(decoder.frames(path, grey=True)), FRAMES)


def test_every_width_gives_the_right_pixels(tmp_path, decoder):
    for width in [*range(8, 200, 7), 96, 171, 340, 427]:
        frames = np.stack([shifting(2, shape=(16, width), seed=seed) for seed in range(3)], axis=-1)
        path = encode_video(tmp_path / f"{width}.mkv", frames, "ffv1", "bgr0")
        np.testing.assert_array_equal(list(decoder.frames(path)), frames)


def test_a_trimmed_mp4_shows_only_what_was_kept(tmp_path, decoder):
    path = encode_video(tmp_path / "a.mp4", FRAMES, times=range(-15, 25))
    assert_close(list(decoder.frames(path, grey=True)), FRAMES[15:])


@pytest.mark.parametrize("degrees", [90, 180, 270])
@pytest.mark.parametrize("name", ["h264.mov", "h264.mkv"])
def test_a_rotation_tag_is_applied_before_shrinking(tmp_path, decoder, degrees, name):
    path = encode_video(tmp_path / name, FRAMES.repeat(2, 1).repeat(2, 2), rotation=degrees)
    assert_close(list(decoder.frames(path, True, 96)), np.rot90(FRAMES, degrees // 90, (1, 2)))


@pytest.mark.parametrize("name", ["vp9.webm", "browser.webm"])
def test_odd_sizes_shrink(tmp_path, decoder, name):
    path = encode_video(tmp_path / name, shifting(3, shape=(397, 531)), **FORMATS[name])
    assert np.shape(list(decoder.frames(path, True, 256))) == (3, 256, 342)


SPOILABLE = ["h264.mp4", "streaming.mp4", "fragments.mp4", "h264.mkv", "browser.webm", "mjpeg.avi"]


@pytest.mark.parametrize("name", SPOILABLE)
@pytest.mark.parametrize("fault", ["cut", "unfilled", "hole"])
def test_a_spoiled_file_is_refused(tmp_path, decoder, name, fault):
    path = encode_video(tmp_path / name, FRAMES, **FORMATS[name])
    data = path.read_bytes()
    half, quarter = len(data) // 2, len(data) // 4
    spoiled = {
        "cut": data[:half],
        "unfilled": data[:half].ljust(len(data), b"\0"),
        "hole": data[:half] + bytes(quarter) + data[half + quarter :],
    }
    path.write_bytes(spoiled[fault])
    with pytest.raises(VideoError, match="cut short" if fault == "cut" else "cut short|damaged"):
        list(decoder.frames(path))


@pytest.mark.parametrize("shape", [(4, 4), (16, 8200), (300, 4000)])
def test_sizes_past_the_limits_are_refused(tmp_path, decoder, shape):
    path = encode_video(tmp_path / "a.mkv", np.zeros((2, *shape), np.uint8), "ffv1")
    with pytest.raises(VideoError, match=f"{shape[1]}x{shape[0]}, and the limits are"):
        next(decoder.frames(path))


def test_too_long_a_video_is_refused_before_any_frame(tmp_path, decoder):
    with av.open(str(tmp_path / "long.mp4"), "w") as container:
        stream = container.add_stream("mpeg4", 25, width=16, height=16)
        frame = av.VideoFrame.from_ndarray(np.zeros((16, 16), np.uint8), "gray")
        [packet] = [*stream.encode(frame), *stream.encode()]
        for tick in range(1_000_001):
            copy = av.Packet(packet)
            copy.stream, copy.time_base, copy.pts, copy.dts = stream, packet.time_base, tick, tick
            container.mux_one(copy)
    with pytest.raises(VideoError, match="limit of 1,000,000 frames"):
        next(decoder.frames(tmp_path / "long.mp4"))


@pytest.mark.parametrize(("short_side_px", "count"), [(256, 3), (None, 90)])
def test_decord_gets_no_video_that_it_could_hoard(tmp_path, short_side_px, count):
    path = encode_video(tmp_path / "a.avi", np.zeros((count, 1080, 1920), np.uint8), "mpeg4")
    code = f"""
import pathlib, sys
sys.modules.update(torch=None, nvidia=None)
import decord
from actbench.video.reading import Reading
del decord.VideoReader
print(sum(1 for _ in Reading(pathlib.Path(sys.argv[1]), {short_side_px}).frames(True)))
"""
    assert run_python(code, path).stdout == f"{count}\n"


def test_a_playlist_is_not_followed(tmp_path, decoder):
    encode_video(tmp_path / "other.mp4", FRAMES)
    (tmp_path / "list.mp4").write_text(
        f"ffconcat version 1.0{os.linesep}file other.mp4{os.linesep}"
    )
    with pytest.raises(VideoError, match="not a video"):
        list(decoder.frames(tmp_path / "list.mp4"))
