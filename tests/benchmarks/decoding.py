"""From the file to the cache, beside ffmpeg and PyAV. Every figure is CPU time of all processes."""

import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from pathlib import Path
from unittest import mock

import av
import numpy as np
import psutil

import actbench
from actbench.cache import zarr_array
from actbench.flow.cpu.solver import CpuSolver
from actbench.video.clip import FrameRequest
from actbench.video.decoder import Decoder, stop_idle_workers
from actbench.video.video_reader import _ANY_TAGS
from tests.benchmarks.measuring import cpu_timed, show
from tests.helpers import benchmark_clips

# Encoding takes minutes, so the inputs are kept for the next run.
INPUTS = Path(tempfile.gettempdir(), "actbench-benchmark")
SIZES = ("320:240", "640:480", "720:576", "1280:720")
RATES = (30, 25, 30, 15, 30, 10, 30)
PICKS = 16


def _run(*words):
    subprocess.run(list(map(str, words)), check=True, capture_output=True)


def _encoded(name, source, filters, *options):
    """Return a real clip as H.264, played in a loop for as long as the options say."""
    target = INPUTS / name
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        unfinished = INPUTS / "unfinished.mp4"
        loop = ["-stream_loop", -1] if "-frames:v" in options else []
        codec = ["-an", "-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"]
        _run("ffmpeg", "-y", *loop, "-i", source, "-vf", filters, *codec, *options, unfinished)
        unfinished.replace(target)
    return target


def full_hd(data, count):
    """Return a folder of UCF101's clips, enlarged to 1080p with grain: 300 frames at 8 Mbit/s."""
    filters = "scale=1920:1080,setsar=1,noise=alls=4:allf=t,fps=30"
    folder = INPUTS / f"1080p-{count}"
    for number, clip in enumerate(sorted((data / "ucf101/videos").rglob("*.avi"))[::3][:count]):
        video = _encoded(f"1080p/{number}.mp4", clip, filters, "-frames:v", 300, "-b:v", "8M")
        (folder / f"class{number % 2}").mkdir(parents=True, exist_ok=True)
        shutil.copy(video, folder / f"class{number % 2}")
    return folder


def mixed(data):
    """Return a folder of UR Fall's recordings, in four sizes and at four rates."""
    recordings = sorted((data / "urfall/videos").rglob("*.mp4"))
    for path, size, rate in zip(recordings, cycle(SIZES), cycle(RATES)):
        _encoded(f"mixed/{path.name[:3]}/{path.name}", path, f"scale={size},setsar=1,fps={rate}")
    return INPUTS / "mixed"


def ffmpeg_decodes(folder, *options):
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        single = ["-threads", 1, "-filter_threads", 1]
        _run("ffmpeg", *single, "-i", path, "-an", *options, "-f", "null", "-")


def _prepare(folder, flow):
    with tempfile.TemporaryDirectory() as home:
        command = ["prepare", "mine", "--from", folder, "--flow", flow, "--home", home]
        _run(sys.executable, "-m", "actbench", *command)


def _ratio(title, ours, peer, **target):
    print(f"{title}: {ours:.2f} s, and {peer:.2f} s for the peer")
    show("  as a multiple of the peer's time", ours / peer, **target)


def checking(data):
    """The whole command `prepare --flow none`, start-up included."""
    for title, folder, most in (
        ("600 frames of 1080p", full_hd(data, 2), 1.3),
        ("3,000 frames of 1080p", full_hd(data, 10), 1.3),
        ("70 files of mixed sizes and rates", mixed(data), 1.5),
    ):
        ours, peer = cpu_timed(_prepare, folder, "none"), cpu_timed(ffmpeg_decodes, folder)
        _ratio(title, ours, peer, most=most)


def _seconds_inside(stack, owner, name, seconds):
    """Add up the CPU time that any thread spends in a function."""
    function = getattr(owner, name)

    def timed(*arguments, **options):
        start = time.thread_time()
        result = function(*arguments, **options)
        seconds[threading.get_ident()] += time.thread_time() - start
        return result

    stack.enter_context(mock.patch.object(owner, name, timed))


def around_the_solver(data):
    """`actbench.prepare` with flow, without the time in the solver and the cache's codec."""
    actbench.optical_flow(actbench.read_frames(benchmark_clips(data)[0])[:2], "realtime")
    to_grey = ["-vf", "scale=-2:'min(256,ih)':flags=area,format=gray"]
    for title, folder, fps in (
        ("3,000 frames of 1080p", full_hd(data, 10), None),
        ("70 files of mixed sizes, each at its own rate", mixed(data), "native"),
        ("the same, with 30 of them resampled", mixed(data), None),
    ):
        left_out = Counter()
        with ExitStack() as stack:
            home = stack.enter_context(tempfile.TemporaryDirectory())
            _seconds_inside(stack, CpuSolver, "solve", left_out)
            _seconds_inside(stack, zarr_array, "compress", left_out)
            prepare = partial(actbench.prepare, flow="fast", fps=fps, home=home, progress=False)
            ours = cpu_timed(prepare, "mine", folder) - left_out.total()
        _ratio(title, ours, cpu_timed(ffmpeg_decodes, folder, *to_grey), most=1.3)


def _pick(path, length, decoder):
    """Return the seconds and the decoder's memory for 16 frames from the middle."""
    only = tuple(range(length // 2, length // 2 + 4 * PICKS, 4))
    stop_idle_workers()
    request = FrameRequest(only=only, length=length)
    seconds = cpu_timed(lambda: list(decoder.clip(path, request)))
    (worker,) = psutil.Process().children()
    return seconds, worker.memory_info().rss / 1e6


def picking(data):
    """16 frames from the middle of a file of 720p, in a new process, by seeking and by a pass."""
    clip = sorted((data / "ucf101/videos").rglob("*.avi"))[0]
    minute = _encoded("minute.mp4", clip, "scale=1280:720,setsar=1,fps=30", "-frames:v", 1800)
    with tempfile.TemporaryDirectory() as folder:
        for minutes in (1, 10, 60):
            path = Path(folder, f"{minutes}.mp4")
            _run("ffmpeg", "-stream_loop", minutes - 1, "-i", minute, "-c", "copy", path)
            seconds, megabytes = _pick(path, 1800 * minutes, Decoder())
            show(f"{minutes} minutes: {seconds:.2f} s, and the decoder's MB", megabytes)
            if minutes == 10:
                slow, _ = _pick(path, 1800 * minutes, Decoder(min_skipped_px=10**18))
                show(f"  times as fast as a pass of {slow:.1f} s", slow / seconds, least=10)


def _pyav_frames(path):
    with av.open(str(path), **_ANY_TAGS) as container:
        container.streams.video[0].thread_count = 1
        frames = container.decode(video=0)
        return np.stack([frame.to_ndarray(format="rgb24", threads=1) for frame in frames])


def reading(data):
    """`read_frames` in a loop over the 40 clips, with the start of its process."""
    stop_idle_workers()
    seconds = Counter()
    for path in benchmark_clips(data):
        for read in (actbench.read_frames, _pyav_frames):
            seconds[read] += cpu_timed(read, path)
    _ratio("read_frames", seconds[actbench.read_frames], seconds[_pyav_frames], most=1.5)


def windows(data):
    """`predict` with windows of 2 s along UR Fall's ten longest recordings."""
    recordings = sorted((data / "urfall/videos").rglob("*.mp4"), key=lambda p: p.stat().st_size)
    with tempfile.TemporaryDirectory() as home:
        quietly = {"home": home, "progress": False}
        actbench.prepare("demo", **quietly)
        for method in ("hof", "probe[backbone=resnet18.a1_in1k]"):
            (run,) = actbench.run(method, splits=1, **quietly).runs
            predict = partial(actbench.predict, run.name, recordings[-10:], window=2, **quietly)
            predict()  # compiles, and loads the model
            seconds = [cpu_timed(partial(predict, stride=stride)) for stride in (2, 1, 0.5)]
            print(f"{method}: {seconds[0]:.1f} s with a stride of 2 s")
            show("  times as long with 1 s", seconds[1] / seconds[0])
            show("  times as long with 0.5 s", seconds[2] / seconds[0])


def decoding(data):
    for part in (checking, around_the_solver, picking, reading, windows):
        print(f"\n{part.__doc__}")
        part(data)
