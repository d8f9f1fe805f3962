"""Videos as cameras, browsers and editors write them, whole and spoiled."""

import os
from functools import cache

import av
import cv2
import numpy as np
import pytest

from actbench.errors import VideoError
from actbench.video.containers import TruncatedVideoError
from actbench.video.decoder import Decoder
from actbench.video.transforms import to_grey
from actbench.video.video_reader import open_video
from tests.helpers import shifting
from tests.videos import HLG, INTERLACED, encode_streams, encode_video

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
    "dropped-frames.avi": {"codec": "mpeg4", "times": range(0, 120, 3)},
    "mpeg1.mpg": {"codec": "mpeg1video", "audio": "mp2"},
    "mpeg2.vob": {"codec": "mpeg2video", "audio": "mp2"},
    "mpeg2.m2ts": {"codec": "mpeg2video", "audio": "ac3", "encoder": {"g": "1"}},
    "wmv2.wmv": {"codec": "wmv2", "audio": "wmav2"},
    "sorenson.flv": {"codec": "flv"},
    "live.flv": {"audio": "aac", "flvflags": "no_duration_filesize"},
    "vp8.ogv": {"codec": "libvpx"},
}


@pytest.fixture(scope="module")
def decoder():
    return Decoder()


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A function from a name in `FORMATS` to that file, which is encoded once."""
    folder = tmp_path_factory.mktemp("formats")
    return cache(lambda name: encode_video(folder / name, FRAMES, **FORMATS[name]))


def decode_here(path):
    """Decode without a worker process, which each refused file would replace."""
    with open_video(path) as video:
        return [to_grey(picture(None, True)) for _, picture in video.timed_frames(None)]


def assert_close(found, wanted):
    """A wrong frame is some 30 levels away."""
    assert np.shape(found) == wanted.shape
    assert np.abs(np.array(found, int) - wanted).mean(axis=(1, 2)).max() < 8


@pytest.mark.parametrize("name", FORMATS)
def test_every_frame_comes_once(sample, decoder, name):
    assert_close(list(decoder.frames(sample(name), grey=True)), FRAMES)


def test_every_width_gives_the_right_pixels(tmp_path, decoder):
    for width in [*range(8, 200, 7), 96, 171, 340, 427]:
        frames = np.stack([shifting(2, shape=(16, width), seed=seed) for seed in range(3)], axis=-1)
        path = encode_video(tmp_path / f"{width}.mkv", frames, "ffv1", "bgr0")
        np.testing.assert_array_equal(list(decoder.frames(path)), frames)


def test_a_trimmed_mp4_shows_only_what_was_kept(tmp_path, decoder):
    path = encode_video(tmp_path / "a.mp4", FRAMES, times=range(-15, 25))
    assert_close(list(decoder.frames(path, grey=True)), FRAMES[15:])


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("name", ["h264.mov", "h264.mkv"])
def test_a_display_matrix_is_applied_at_every_size(tmp_path, decoder, name, degrees, mirror):
    doubled = FRAMES[:2].repeat(2, 1).repeat(2, 2)
    path = encode_video(tmp_path / name, doubled, rotation=degrees, mirror=mirror)
    for short_side_px, stored in [(None, doubled), (96, FRAMES[:2])]:
        shown = np.rot90(stored, degrees // 90, (1, 2))
        if mirror:
            shown = shown[..., ::-1]
        assert_close(list(decoder.frames(path, True, short_side_px)), shown)


SMALL = shifting(7, shape=(48, 64), seed=1)
DEFAULT = av.stream.Disposition.default


@pytest.mark.parametrize(
    ("streams", "wanted"),
    [
        ([(SMALL, DEFAULT), (FRAMES[:5], 0)], SMALL),
        ([(FRAMES[:5], 0), (SMALL, DEFAULT)], SMALL),
        ([(SMALL, DEFAULT), (FRAMES[:5], DEFAULT)], FRAMES[:5]),
        ([(FRAMES[:5], DEFAULT), (SMALL, DEFAULT)], FRAMES[:5]),
        ([(FRAMES[:5], DEFAULT), (FRAMES[20:], DEFAULT)], FRAMES[:5]),
    ],
)
@pytest.mark.parametrize("name", ["two.mp4", "two.mkv"])
def test_the_default_stream_gives_count_and_pixels(tmp_path, decoder, name, streams, wanted):
    path = encode_streams(tmp_path / name, *streams)
    assert_close(list(decoder.frames(path, grey=True)), wanted)
    assert len(list(decoder.frames(path, True, 32))) == len(wanted)


def mp4_box(kind, *contents):
    return (8 + sum(map(len, contents))).to_bytes(4) + kind + b"".join(contents)


def test_cover_art_is_never_the_video(tmp_path, decoder):
    path = encode_video(tmp_path / "a.mp4", SMALL)
    data = path.read_bytes()
    index = data.rindex(b"moov") - 4
    jpeg = cv2.imencode(".jpg", FRAMES[0])[1].tobytes()
    cover = mp4_box(b"covr", mp4_box(b"data", (13).to_bytes(4), bytes(4), jpeg))
    handler = mp4_box(b"hdlr", bytes(8), b"mdirappl", bytes(9))
    tags = mp4_box(b"udta", mp4_box(b"meta", bytes(4), handler, mp4_box(b"ilst", cover)))
    path.write_bytes(data[:index] + mp4_box(b"moov", tags, data[index + 8 :]))
    assert not decoder.probe(path).is_first_stream
    assert_close(list(decoder.frames(path, grey=True)), SMALL)


@pytest.mark.parametrize(
    ("tags", "pixels", "rgb"),
    [
        ({}, "yuv420p", (209, 60, 42)),
        ({"colorspace": 1}, "yuv420p", (223, 73, 39)),
        ({"color_range": 2}, "yuv420p", (198, 66, 51)),
        ({"colorspace": 1, "color_range": 2}, "yuv420p", (210, 78, 48)),
        ({}, "yuv420p10le", (209, 60, 42)),
        (HLG, "yuv420p10le", (215, 65, 38)),
        (HLG | {"color_trc": 16}, "yuv420p10le", (215, 65, 38)),
    ],
)
def test_colours_follow_the_tags_at_every_size(tmp_path, decoder, tags, pixels, rgb):
    """The right values are Y = 104, Cb = 98 and Cr = 195 under each standard's matrix."""
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25, width=64, height=48, pix_fmt=pixels)
        frame = av.VideoFrame(64, 48, pixels)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
            setattr(frame, name, value)
        for plane, level in zip(frame.planes, (104, 98, 195), strict=True):
            sample = bytes([level]) if pixels == "yuv420p" else (4 * level).to_bytes(2, "little")
            plane.update(sample * (plane.buffer_size // len(sample)))
        container.mux([*stream.encode(frame), *stream.encode()])
    [full] = decoder.frames(tmp_path / "a.mkv")
    [shrunk] = decoder.frames(tmp_path / "a.mkv", short_side_px=24)
    assert full.mean(axis=(0, 1)) == pytest.approx(rgb, abs=3)
    assert shrunk.mean(axis=(0, 1)) == pytest.approx(full.mean(axis=(0, 1)), abs=0.5)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mpg", "mpeg2video")])
def test_interlaced_frames_are_not_blank(tmp_path, decoder, name, codec):
    doubled = FRAMES[:4].repeat(2, 1).repeat(2, 2)
    path = encode_video(tmp_path / name, doubled, codec, encoder=INTERLACED)
    assert decoder.probe(path).is_interlaced
    assert_close(list(decoder.frames(path, True, 96)), FRAMES[:4])


def test_a_broadcast_may_start_anywhere_and_change_size(tmp_path, decoder):
    first = encode_video(tmp_path / "a.mts", FRAMES, encoder={"g": "10", "bf": "0"}).read_bytes()
    second = encode_video(tmp_path / "b.mts", SMALL).read_bytes()
    (tmp_path / "joined.mts").write_bytes(first[188 * 10 :] + second)
    frames = list(decoder.frames(tmp_path / "joined.mts", grey=True))
    assert np.shape(frames) == (37, 96, 128)
    assert_close(frames[:30], FRAMES[10:])


@pytest.mark.parametrize("name", ["vp9.webm", "browser.webm"])
def test_odd_sizes_shrink(tmp_path, decoder, name):
    path = encode_video(tmp_path / name, shifting(3, shape=(397, 531)), **FORMATS[name])
    assert np.shape(list(decoder.frames(path, True, 256))) == (3, 256, 342)


SPOILABLE = ["h264.mp4", "streaming.mp4", "fragments.mp4", "h264.mkv", "browser.webm", "mjpeg.avi"]


@pytest.mark.parametrize("name", SPOILABLE)
@pytest.mark.parametrize("fault", ["cut", "unfilled", "hole"])
def test_a_spoiled_file_is_refused(tmp_path, sample, name, fault):
    path = tmp_path / name
    data = sample(name).read_bytes()
    half, quarter = len(data) // 2, len(data) // 4
    spoiled = {
        "cut": data[:half],
        "unfilled": data[:half].ljust(len(data), b"\0"),
        "hole": data[:half] + bytes(quarter) + data[half + quarter :],
    }
    path.write_bytes(spoiled[fault])
    with pytest.raises(VideoError, match="cut short" if fault == "cut" else "cut short|damaged"):
        decode_here(path)


@pytest.mark.parametrize(
    "name",
    ["mpeg1.mpg", "mpeg2.vob", "mpeg2.m2ts", "wmv2.wmv", "sorenson.flv", "live.flv", "vp8.ogv"],
)
def test_half_a_file_is_refused_in_the_older_containers(tmp_path, sample, name):
    data = sample(name).read_bytes()
    half = len(data) // 2
    between_packets = half - half % (192 if name.endswith("m2ts") else 2048)
    for spoiled in (data[: half + 1], data[:between_packets], data[:half].ljust(len(data), b"\0")):
        (tmp_path / name).write_bytes(spoiled)
        with pytest.raises(TruncatedVideoError, match="cut short"):
            decode_here(tmp_path / name)


def test_a_cut_file_is_told_from_other_faults_across_the_process(tmp_path, sample, decoder):
    data = sample("h264.mkv").read_bytes()
    (tmp_path / "cut.mkv").write_bytes(data[: len(data) // 2])
    (tmp_path / "text.mkv").write_text("cut short")
    for name, kind in (("cut.mkv", TruncatedVideoError), ("text.mkv", VideoError)):
        with pytest.raises(VideoError) as raised:
            decoder.probe(tmp_path / name)
        assert raised.type is kind


@pytest.mark.parametrize("shape", [(4, 4), (16, 8200), (300, 4000)])
def test_sizes_past_the_limits_are_refused(tmp_path, shape):
    path = encode_video(tmp_path / "a.mkv", np.zeros((2, *shape), np.uint8), "ffv1")
    with pytest.raises(VideoError, match=f"{shape[1]}x{shape[0]}, and the limits are"):
        decode_here(path)


@pytest.mark.slow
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


def test_a_playlist_is_not_followed(tmp_path, decoder):
    encode_video(tmp_path / "other.mp4", FRAMES)
    (tmp_path / "list.mp4").write_text(
        f"ffconcat version 1.0{os.linesep}file other.mp4{os.linesep}"
    )
    with pytest.raises(VideoError, match="not a video"):
        list(decoder.frames(tmp_path / "list.mp4"))
