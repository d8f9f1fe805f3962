import csv
import os
import signal
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest

from actbench import read_frames
from actbench.errors import VideoError
from actbench.video import decoder as decoder_module
from actbench.video.decoder import Decoder, stop_idle_workers
from tests.helpers import run_python, shifting, wait_until, write_video

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Uses Linux's process details.")


def workers():
    children = psutil.Process().children()
    return [child for child in children if "actbench.video.worker" in child.cmdline()]


@pytest.fixture(autouse=True)
def _no_worker_of_an_earlier_test():
    stop_idle_workers()


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "clip.avi", shifting(200))


@pytest.mark.parametrize("name", ["plain.avi", "-[a] #1 & 100%d!.avi", "concat:é.avi"])
def test_frames_come_back_in_order_as_rgb(tmp_path, monkeypatch, name):
    frames = np.stack([shifting(7, seed=seed) for seed in range(3)], axis=-1)
    write_video(tmp_path / "made.avi", frames).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(read_frames(name), frames)


def test_a_true_repeat_at_the_end_is_kept(tmp_path):
    frames = shifting(4)[[0, 1, 2, 3, 3]]
    assert len(read_frames(write_video(tmp_path / "a.avi", frames, "XVID"))) == 5


@pytest.mark.slow
@pytest.mark.long
def test_frame_counts_of_all_real_clips(data):
    with (data / "frames.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        wanted = {row["video"]: int(row["frames"]) for row in rows}
    assert len(wanted) == 968
    decoder = Decoder()
    found = {name: sum(1 for _ in decoder.frames(data / name, grey=True)) for name in wanted}
    assert found == wanted


@pytest.mark.slow
def test_hmdb51_pixels_are_those_of_a_sequential_decode(data):
    for path in sorted((data / "hmdb51").rglob("*.avi"))[1::3]:
        frames, capture = read_frames(path), cv2.VideoCapture(str(path))
        np.testing.assert_array_equal(frames, read_frames(path))
        for frame in frames:
            assert cv2.absdiff(frame, capture.read()[1][..., ::-1]).mean() < 0.1


def test_only_large_frames_are_shrunk(tmp_path, clip):
    tall = write_video(tmp_path / "tall.avi", shifting(2, shape=(640, 512)))
    decoder = Decoder()
    assert next(decoder.frames(tall, True, 256)).shape == (320, 256)
    assert next(decoder.frames(clip, True, 256)).shape == (48, 64)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("<html>Not found</html>"), "not a video"),
        (lambda path: os.truncate(path, path.stat().st_size // 2), "cut short"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(clip, spoil, cause):
    spoil(clip)
    with pytest.raises(VideoError, match=f"clip.avi: .*{cause}"):
        read_frames(clip)
    assert not workers()


@linux_only
@pytest.mark.parametrize(("fault", "cause"), [("SIGSTOP", "hung"), ("SIGSEGV", "crashed")])
@pytest.mark.slow
def test_a_hang_or_crash_costs_one_video(clip, fault, cause):
    decoder = Decoder(deadline_s=4)
    frames = decoder.frames(clip)
    next(frames)
    workers()[0].send_signal(signal.Signals[fault])
    with pytest.raises(VideoError, match=cause):
        list(frames)
    assert not workers()
    assert len(list(decoder.frames(clip))) == 200


@pytest.mark.slow
def test_a_slow_reader_is_not_a_hang(clip):
    decoder = Decoder(deadline_s=2)
    frames = decoder.frames(clip)
    next(frames)
    time.sleep(3)
    assert len(list(frames)) == 199


def test_an_abandoned_video_does_not_feed_the_next(tmp_path, clip):
    other = write_video(tmp_path / "other.avi", shifting(3, seed=1))
    decoder = Decoder()
    next(decoder.frames(clip))
    np.testing.assert_array_equal(list(decoder.frames(other, True)), shifting(3, seed=1))


def test_workers_are_recycled(clip, monkeypatch):
    monkeypatch.setattr(decoder_module, "_QUESTIONS_PER_PROCESS", 3)
    seen = []
    decoder = Decoder()
    for _ in range(5):
        decoder.probe(clip)
        seen.append([worker.pid for worker in workers()])
    assert seen[0] == seen[1] != seen[3] == seen[4]


@pytest.mark.slow
def test_calls_share_a_worker_until_it_has_long_been_idle(clip, monkeypatch):
    read_frames(clip)
    (first,) = workers()
    read_frames(clip)
    assert workers() == [first]
    first.kill()  # a worker that dies while it waits costs nothing
    wait_until(lambda: first.status() == psutil.STATUS_ZOMBIE)
    assert len(read_frames(clip)) == 200
    monkeypatch.setattr(decoder_module, "_MAX_IDLE_S", 0.5)
    wait_until(lambda: not workers())


@linux_only
def test_a_forked_process_does_not_take_its_parents_worker(clip):
    code = """
import os, sys, actbench
actbench.read_frames(sys.argv[1])
is_child = not os.fork()
lengths = {len(actbench.read_frames(sys.argv[1])) for _ in range(5)}
print(lengths, flush=True)
os._exit(0) if is_child else os.wait()
"""
    assert run_python(code, clip, PYTHONWARNINGS="").stdout == "{200}\n{200}\n"


@linux_only
def test_the_decoder_and_cuda_never_share_a_process(clip):
    code = "import sys, actbench; actbench.read_frames(sys.argv[1]); print('av' in sys.modules)"
    assert run_python(code, clip).stdout == "False\n"
    decoder = Decoder()
    decoder.probe(clip)
    libraries = Path(f"/proc/{workers()[0].pid}/maps").read_text()
    assert "av.libs/libavcodec" in libraries
    assert "libtorch" not in libraries
    assert "libcublas" not in libraries
