"""`prepare` on very many tiny generated videos, and on one long, large one."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from inspect import signature
from pathlib import Path
from unittest import mock

import av
import cv2
import psutil

from actbench import open_dataset, read_frames
from actbench._utils.files import file_stamp, hash_file
from actbench.cache.store import Cache
from actbench.datasets.manifest import find_manifest
from actbench.flow.presets import PRESETS
from actbench.representations.flow import Flow
from actbench.video.decoder import Decoder
from actbench.workspace import Workspace
from tests.benchmarks.measuring import cpu_seconds, show
from tests.helpers import benchmark_clips, prepare_from, shifting, write_video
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


def _write_numbered(root, video, number):
    path = root / "videos" / str(number % 101) / f"{number}.avi"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(video + b"JUNK\x08\0\0\0" + number.to_bytes(8))  # all differ
    return path


def many_videos(data):
    """The second size adds to the first, so it computes nine tenths of its videos."""
    with tempfile.TemporaryDirectory() as folder:
        root, made = Path(folder), 0
        video = write_video(root / "a.avi", shifting(2, shape=(16, 16))).read_bytes()
        for count in (UCF101_VIDEOS, 10 * UCF101_VIDEOS):
            for number in range(made, count):
                _write_numbered(root, video, number)
            seconds, memory, _ = _prepare(root)
            show(f"{count:,} videos: ms for each new one", 1000 * seconds / (count - made))
            show(f"{count:,} videos: peak MB", memory)
            seconds, memory, _ = _prepare(root)
            show(f"{count:,} videos, nothing to do: s", seconds, most=None if made else 10)
            show(f"{count:,} videos, nothing to do: peak MB", memory)
            made = count


def _with_copies(workspace, video, count):
    """Make a prepared dataset of `count` videos that all differ, and share one array of flow."""
    root = workspace.root.parent
    manifest = find_manifest(workspace, "generated")
    first = manifest.videos[0]
    cache = Cache(workspace)
    flow = Flow(PRESETS["tvl1"])
    array = list(cache.path(flow, first.sha256).iterdir())
    videos = {each.id: each for each in manifest.videos}
    for number in range(len(videos), count):
        path = _write_numbered(root, video, number)
        video_id = f"{path.parent.name}/{path.stem}"
        videos[video_id] = replace(
            first, id=video_id, path=path, sha256=hash_file(path), stamp=file_stamp(path)
        )
        target = cache.path(flow, videos[video_id].sha256)
        target.mkdir(parents=True)
        for file in array:
            shutil.copyfile(file, target / file.name)
    replace(manifest, videos=tuple(videos.values())).save(workspace)
    rows = (f"{each}.avi,{each.partition('/')[0]},{each}\n" for each in videos)
    (root / "labels.csv").write_text("video,label,group\n" + "".join(rows))


def growth(data):
    """A `prepare` with nothing to do. The arrays are copies, which saves computing them."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        video = write_video(root / "a.avi", shifting(2, shape=(16, 16))).read_bytes()
        for number in range(3):
            _write_numbered(root, video, number)
        _prepare(root)
        seconds = []
        for count in (UCF101_VIDEOS, 10 * UCF101_VIDEOS):
            _with_copies(Workspace(root / "home"), video, count)
            _prepare(root, "--labels", root / "labels.csv")  # which takes in the new videos
            took, memory, _ = _prepare(root)
            seconds.append(took)
            show(f"{count:,} videos, nothing to do: s", took)
            show(f"{count:,} videos, nothing to do: peak MB", memory)
        show("ten times the videos: times as long", seconds[1] / seconds[0], most=10)


def _repeated(frames, path, total):
    """Write `total` frames of H.264 at 30 a second, by repeating the packets of a few."""
    path.parent.mkdir(parents=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        av.open(str(encode_video(Path(folder, "short.mp4"), frames, rate=30))) as short,
        av.open(str(path), "w") as long,
    ):
        stream = long.add_stream_from_template(short.streams.video[0])
        packets = [packet for packet in short.demux() if packet.size]
        for repeat in range(total // len(frames)):
            for packet in packets:
                copy, later = av.Packet(bytes(packet)), repeat * short.streams.video[0].duration
                copy.stream, copy.time_base = stream, packet.time_base
                copy.pts, copy.dts = packet.pts + later, packet.dts + later
                copy.is_keyframe = packet.is_keyframe
                long.mux_one(copy)
    return path


def _real_frames(data, size):
    return [cv2.resize(frame, size) for frame in read_frames(benchmark_clips(data)[-1])[:60]]


def long_video(data):
    """10 minutes of 1080p H.264 at 30 frames a second: a real clip, enlarged and repeated."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        _repeated(_real_frames(data, (1920, 1080)), root / "videos/a/long.mp4", 18_000)
        _, command, decoder = _prepare(root, "--flow", "fast")
        show("10 minutes of 1080p: peak MB of the decoder", decoder)
        show("10 minutes of 1080p: peak MB with the command", command + decoder, most=1000)


def _passes(root):
    """Return how many passes over its files a new `prepare` makes, besides the estimate's trial."""
    with mock.patch.object(Decoder, "clips", autospec=True, side_effect=Decoder.clips) as clips:
        workspace = Workspace(root / "counted")
        prepare_from(workspace, root / "videos", labels=root / "labels.csv", flow="none")
    calls = (signature(Decoder.clips).bind(*c.args, **c.kwargs) for c in clips.call_args_list)
    return sum(call.arguments.get("limit") is None for call in calls)


def segments(data):
    """A segment of 1 s in each 7.2 s of a real clip that is repeated, at 160x120 and 30 fps."""
    frames = _real_frames(data, (160, 120))
    peaks = []
    for minutes in (3, 60):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            _repeated(frames, root / "videos/long.mp4", minutes * 60 * 30)
            ends = [7.2 * (number + 1) for number in range(minutes * 500 // 60)]
            rows = [f"long.mp4,{end - 1:.1f},{end:.1f},{n % 5}" for n, end in enumerate(ends)]
            (root / "labels.csv").write_text("\n".join(["video,start,end,label", *rows]))
            start = cpu_seconds()
            _, command, decoder = _prepare(root, "--labels", root / "labels.csv", "--flow", "dis")
            title = f"{minutes} minutes, {len(rows)} segments"
            show(f"{title}: CPU s", cpu_seconds() - start)
            show(f"{title}: peak MB of the decoder", decoder)
            show(f"{title}: peak MB of the command", command)
            videos = open_dataset(home=root / "home").videos.values()
            show(f"{title}: flows cached", sum(len(video.flow()) for video in videos))
            show(f"{title}: passes over the file", _passes(root), most=1)
            peaks.append(command + decoder)
    show("peak memory at 20 times the length, as a ratio", peaks[1] / peaks[0])
