"""`prepare` on very many tiny generated videos, and on one long, large one."""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import av
import cv2
import psutil

from actbench import read_frames
from tests.benchmarks.measuring import show
from tests.helpers import benchmark_clips, shifting, write_video
from tests.videos import encode_video

UCF101_VIDEOS = 13_320


def _prepare(root, *options):
    """The seconds, and the peak MB of the command and of its largest decoder."""
    command = [sys.executable, "-m", "actbench", "prepare", "generated", "--from", root / "videos"]
    command += ["--home", root / "home", "--device", "cpu", *options]
    start, peaks = time.perf_counter(), Counter()
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            for each in (process, *process.children()):
                if each is process or "actbench.video.worker" in each.cmdline():
                    peaks[each is process] = max(peaks[each is process], each.memory_info().rss)
        time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - start, peaks[True] / 1e6, peaks[False] / 1e6


def many_videos(data):
    """The second size adds to the first, so it computes nine tenths of its videos."""
    with tempfile.TemporaryDirectory() as folder:
        root, made = Path(folder), 0
        video = write_video(root / "a.avi", shifting(2, shape=(16, 16))).read_bytes()
        for count in (UCF101_VIDEOS, 10 * UCF101_VIDEOS):
            for number in range(made, count):
                path = root / "videos" / str(number % 101) / f"{number}.avi"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(video + b"JUNK\x08\0\0\0" + number.to_bytes(8))  # all differ
            seconds, memory, _ = _prepare(root)
            show(f"{count:,} videos: ms for each new one", 1000 * seconds / (count - made))
            show(f"{count:,} videos: peak MB", memory)
            seconds, memory, _ = _prepare(root)
            show(f"{count:,} videos, nothing to do: s", seconds, most=None if made else 10)
            show(f"{count:,} videos, nothing to do: peak MB", memory)
            made = count


def long_video(data):
    """10 minutes of 1080p H.264 at 30 frames a second: a real clip, enlarged and repeated."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        frames = [cv2.resize(f, (1920, 1080)) for f in read_frames(benchmark_clips(data)[-1])[:60]]
        (root / "videos" / "a").mkdir(parents=True)
        with (
            av.open(str(encode_video(root / "short.mp4", frames, rate=30))) as short,
            av.open(str(root / "videos" / "a" / "long.mp4"), "w") as long,
        ):
            stream = long.add_stream_from_template(short.streams.video[0])
            packets = [packet for packet in short.demux() if packet.size]
            for repeat in range(18_000 // len(frames)):
                for packet in packets:
                    copy, later = av.Packet(bytes(packet)), repeat * short.streams.video[0].duration
                    copy.stream, copy.time_base = stream, packet.time_base
                    copy.pts, copy.dts = packet.pts + later, packet.dts + later
                    copy.is_keyframe = packet.is_keyframe
                    long.mux_one(copy)
        _, command, decoder = _prepare(root, "--flow", "fast")
        show("10 minutes of 1080p: peak MB of the decoder", decoder)
        show("10 minutes of 1080p: peak MB with the command", command + decoder, most=1000)
