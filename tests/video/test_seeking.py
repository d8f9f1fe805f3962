"""A picked frame is the one that a whole pass gives, whichever decoder reads it."""

from importlib.util import find_spec

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actbench.video.clip import ClipSpec, FrameRequest, Segment
from actbench.video.decoder import Decoder, stop_idle_workers
from tests.helpers import benchmark_clips
from tests.videos import encode_video, numbered

EAGER = Decoder(min_skipped_px=0)
HAS_DECORD = bool(find_spec("decord"))
GREY = np.pad(numbered(90), [(0, 0), (0, 0), (0, 32)])
FRAMES = np.stack([GREY, GREY // 2, 255 - GREY], axis=-1)
GOPS = {"g": "12", "bf": "2"}
# With whether decord may seek in each.
FILES = {
    "b-frames.mp4": (True, {"encoder": GOPS}),
    "b-frames.mkv": (True, {"encoder": GOPS}),
    "late-start.mp4": (True, {"encoder": GOPS, "times": range(40, 130)}),
    "sound.mp4": (True, {"encoder": GOPS, "audio": "aac"}),
    "bt709.mp4": (True, {"encoder": GOPS, "tags": {"colorspace": 1}}),
    "full-range.mp4": (True, {"encoder": GOPS, "tags": {"color_range": 2}}),
    "vp9.webm": (True, {"codec": "libvpx-vp9", "encoder": {"g": "12"}}),
    "mpeg4.mp4": (True, {"codec": "mpeg4", "encoder": {"g": "12"}}),
    "mpeg4.avi": (True, {"codec": "mpeg4", "encoder": {"g": "12"}}),
    "mjpeg.avi": (True, {"codec": "mjpeg", "pixels": "yuvj420p"}),
    "edit-list.mp4": (False, {"encoder": GOPS, "times": range(-5, 85)}),
    "open-gop.mp4": (False, {"codec": "libx265", "encoder": {"g": "12"}}),
    "refresh.mp4": (False, {"encoder": {"g": "12", "bf": "0", "intra-refresh": "1"}}),
    "variable.mp4": (False, {"encoder": GOPS, "times": [n + n // 2 for n in range(90)]}),
    "turned.mp4": (False, {"encoder": GOPS, "rotation": 180}),
    "10-bit.mp4": (False, {"encoder": GOPS, "pixels": "yuv420p10le"}),
    "b-frames.avi": (False, {"codec": "mpeg4", "encoder": GOPS}),
}


def picked(path, spec, numbers, length):
    """Returns the frames, and whether they were read by seeking."""
    request = FrameRequest(spec, only=tuple(sorted(numbers)), length=length)
    *replies, last = EAGER._ask(path, "read", [request], EAGER.min_skipped_px)
    return [reply["frame"] for reply in replies if "frame" in reply], last["answer"]


@pytest.fixture(scope="module", params=FILES)
def file(request, tmp_path_factory):
    may_seek, options = FILES[request.param]
    path = encode_video(tmp_path_factory.mktemp("seeking") / request.param, FRAMES, **options)
    return path, may_seek and HAS_DECORD


def test_only_a_plain_stream_with_closed_gops_is_sought_in(file):
    path, may_seek = file
    length = len(EAGER.frame_times(path))
    assert picked(path, ClipSpec(), [60, 70], length)[1] == may_seek
    assert not picked(path, ClipSpec(), [60, 70], length - 1)[1]


segments = st.builds(
    lambda start, length, step: Segment(step * start, step * (start + length), UNITS[step]),
    st.integers(0, 60),
    st.integers(3, 24),
    st.sampled_from([1, 37]),
)
UNITS = {1: "frames", 37: "ms"}


@settings(max_examples=10)
@given(segment=st.none() | segments, fps=st.sampled_from([None, None, 12.5, 20]), data=st.data())
def test_picked_frames_and_counts_are_those_of_a_pass(file, segment, fps, data):
    path, _ = file
    spec = ClipSpec(segment, fps)
    whole = list(EAGER.frames(path, spec=spec))
    assert len(spec.frame_times(EAGER.frame_times(path))) == len(whole)
    numbers = sorted(data.draw(st.sets(st.integers(0, len(whole) - 1), min_size=1, max_size=8)))
    frames, _ = picked(path, spec, numbers, len(whole))
    np.testing.assert_array_equal(frames, [whole[number] for number in numbers])


def test_seeking_loads_no_cuda(tmp_path):
    stop_idle_workers()
    path = encode_video(tmp_path / "plain.mp4", FRAMES, encoder=GOPS)
    assert picked(path, ClipSpec(), [70], len(FRAMES))[1] == HAS_DECORD
    workers = [p for p in psutil.Process().children() if "actbench.video.worker" in p.cmdline()]
    libraries = [mapped.path for worker in workers for mapped in worker.memory_maps()]
    assert any("libdecord" in name for name in libraries) == HAS_DECORD
    assert not any("site-packages/nvidia" in name for name in libraries)


def test_a_width_at_which_decord_gives_four_channels_is_read_right(tmp_path):
    path = encode_video(tmp_path / "narrow.mp4", FRAMES[:, :, :96].copy(), encoder=GOPS)
    frames, _ = picked(path, ClipSpec(), [70], len(FRAMES))
    np.testing.assert_array_equal(frames, list(EAGER.frames(path))[70:71])


@pytest.mark.slow
def test_so_are_those_of_the_real_clips(data):
    recordings = sorted((data / "urfall" / "videos").iterdir())
    short_clips = sorted((data / "jhmdb" / "videos").rglob("*.avi"))[::20]
    random = np.random.default_rng(0)
    for path in [*recordings, *benchmark_clips(data), *short_clips]:
        whole = list(EAGER.frames(path))
        numbers = sorted({*random.integers(len(whole) // 2, len(whole), 5).tolist()})
        frames, was_sought = picked(path, ClipSpec(), numbers, len(whole))
        np.testing.assert_array_equal(frames, [whole[n] for n in numbers], err_msg=str(path))
        if path in recordings:
            assert was_sought == HAS_DECORD, path
