"""Segments, rates and shapes, as the decoder gives them."""

from fractions import Fraction

import numpy as np
import pytest

from actbench import optical_flow
from actbench.datasets.spec import load_spec
from actbench.errors import VideoError
from actbench.video.clip import AS_STORED, ClipSpec, Segment
from actbench.video.decoder import Decoder
from tests.helpers import shifting, write_video
from tests.videos import encode_video, numbered, numbers_in

NTSC = Fraction(30000, 1001)


@pytest.fixture(scope="module")
def decoder():
    return Decoder()


def numbers(decoder, path, start, end, unit="ms", fps=None):
    return numbers_in(decoder.frames(path, spec=ClipSpec(Segment(start, end, unit), fps)))


@pytest.mark.parametrize(
    ("name", "codec", "audio"),
    [
        ("a.mp4", "libx264", "aac"),
        ("a.mkv", "libx264", "aac"),
        ("a.avi", "libx264", None),
        ("a.avi", "mpeg4", None),
        ("a.webm", "libvpx-vp9", None),
        ("a.mts", "libx264", "aac"),
        ("a.mpg", "mpeg2video", "mp2"),
        ("a.flv", "flv", None),
        ("a.wmv", "wmv2", None),
    ],
)
@pytest.mark.parametrize("rate", [25, NTSC])
def test_a_segment_is_exact_at_both_ends(tmp_path, decoder, name, codec, audio, rate):
    path = encode_video(tmp_path / name, numbered(70), codec, rate=rate, audio=audio)
    survey = decoder.survey(path)
    assert survey.fps == pytest.approx(float(rate), rel=2e-3)
    assert (survey.frames, survey.is_steady) == (70, True)
    assert survey.duration_ms == pytest.approx(float(70_000 / rate), abs=2)
    start, end = (round(1000 * frame / rate) for frame in (31, 52))
    assert numbers(decoder, path, start, end) == list(range(31, 52))
    assert numbers(decoder, path, start + 1, end + 1) == list(range(32, 53))
    assert numbers(decoder, path, 65, 70, "frames") == list(range(65, 70))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_segment_follows_a_variable_rate(tmp_path, decoder, name):
    ticks = np.cumsum([0, *np.random.default_rng(0).choice([1, 2, 5], 59)]).tolist()
    path = encode_video(tmp_path / name, numbered(60), rate=50, times=ticks)
    assert not decoder.survey(path).is_steady
    for start, end in [(0, 500), (700, 1900), (20 * ticks[40], 20 * ticks[50])]:
        wanted = [frame for frame, tick in enumerate(ticks) if start <= 20 * tick < end]
        assert numbers(decoder, path, start, end) == wanted
        resampled = numbers(decoder, path, start, end, fps=50)
        assert (resampled[0], resampled[-1]) == (wanted[0], wanted[-1])
        assert len(resampled) == ticks[wanted[-1]] - ticks[wanted[0]] + 1


def test_time_goes_on_where_two_recordings_were_joined(tmp_path, decoder):
    halves = [encode_video(tmp_path / f"{n}.mts", numbered(50)[n : n + 25]) for n in (0, 25)]
    (tmp_path / "both.mts").write_bytes(b"".join(half.read_bytes() for half in halves))
    assert decoder.survey(tmp_path / "both.mts").duration_ms == 2000
    assert numbers(decoder, tmp_path / "both.mts", 800, 1200) == list(range(20, 30))


def test_frames_past_the_end_are_a_fault(tmp_path, decoder):
    with pytest.raises(VideoError, match="past the file's 10 frames"):
        numbers(decoder, encode_video(tmp_path / "a.mp4", numbered(10)), 5, 11, "frames")


def test_a_multiple_of_the_rate_gives_real_frames(tmp_path, decoder):
    path = encode_video(tmp_path / "a.mkv", numbered(60), rate=2 * NTSC)
    reading = decoder.survey(path).reading(None, 30)
    frames = np.stack(list(decoder.frames(path, spec=reading)))
    np.testing.assert_array_equal(frames, list(decoder.frames(path))[::2])
    assert decoder.survey(path).reading(None, 60) == AS_STORED


@pytest.mark.parametrize(
    ("rate", "ticks"),
    [(15, range(6)), (20, range(8)), (60, range(24)), (60, [0, 1, 2, 6, 7, 11, 12, 16, 17, 21])],
)
def test_the_same_motion_gives_the_same_flow(tmp_path, decoder, rate, ticks):
    frames = shifting(24, shift=(60 // rate, 0), shape=(64, 96))[list(ticks)]  # 60 px a second
    path = encode_video(tmp_path / "a.mkv", frames, "ffv1", rate=rate, times=list(ticks))
    reading = decoder.survey(path).reading(None, 25)
    resampled = np.stack(list(decoder.frames(path, grey=True, spec=reading)))
    assert len(resampled) == 25 * ticks[-1] // rate + 1
    speeds = np.median(optical_flow(resampled, "farneback"), axis=(1, 2))
    np.testing.assert_allclose(speeds, [[60 / 25, 0]] * len(speeds), atol=0.15)


@pytest.mark.parametrize(("name", "rate", "clock"), [("a.avi", 25, 30), ("a.mkv", 24, 60)])
def test_even_frames_on_a_coarse_clock_stay_even(tmp_path, decoder, name, rate, clock):
    ticks = [int(frame * clock / rate + 0.5) for frame in range(16)]
    path = encode_video(tmp_path / name, numbered(16), "mpeg4", rate=clock, times=ticks)
    survey = decoder.survey(path)
    assert (survey.fps, survey.reading(None, rate)) == (rate, AS_STORED)
    halved = np.stack(list(decoder.frames(path, spec=survey.reading(None, rate / 2))))
    np.testing.assert_array_equal(halved, list(decoder.frames(path))[::2])


def test_jhmdb_has_the_rate_that_predict_takes_for_it(data, decoder):
    for path in sorted((data / "jhmdb/videos").glob("*/*.avi"))[::40]:
        assert decoder.survey(path).reading(None, load_spec("jhmdb").fps) == AS_STORED


def test_a_long_pause_stays_still(tmp_path, decoder):
    path = encode_video(tmp_path / "a.mkv", numbered(3), rate=10, times=[0, 1, 31])
    assert numbers(decoder, path, 0, 4000, fps=10) == [0, *[1] * 30, 2]


@pytest.mark.parametrize(("rotation", "shape"), [(0, (48, 96)), (90, (96, 48))])
def test_pixels_are_made_square(tmp_path, decoder, rotation, shape):
    tags = {"sample_aspect_ratio": Fraction(3, 2)}
    path = encode_video(tmp_path / "a.mp4", shifting(3), rotation=rotation, tags=tags)
    survey = decoder.survey(path)
    assert survey.aspect == shape[1] / shape[0]
    assert next(decoder.frames(path, grey=True)).shape == shape
    assert next(decoder.frames(path, True, spec=survey.reading(None, 25))).shape == shape
    assert sorted(next(decoder.frames(path, grey=True, spec=AS_STORED)).shape) == [48, 64]


@pytest.mark.parametrize("fps", [None, 10, 40])
def test_chosen_frames_are_those_of_the_whole_clip(tmp_path, fps):
    path = write_video(tmp_path / "clip.avi", shifting(20))
    whole = list(Decoder().frames(path, False, 32, spec=ClipSpec(fps=fps)))
    numbers = [0, 5, len(whole) - 1]
    chosen = Decoder().frames(path, False, 32, spec=ClipSpec(fps=fps), only=(*numbers, 99))
    np.testing.assert_array_equal(list(chosen), [whole[number] for number in numbers])
