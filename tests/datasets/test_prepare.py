import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import psutil
import pytest
import zarr

from actbench import ActbenchError, encode, open_dataset, optical_flow
from actbench._utils.progress import Reporter
from actbench.cache.builder import build
from actbench.cache.pool import Pool
from actbench.cache.store import Cache
from actbench.datasets.manifest import find_manifest
from actbench.flow.cpu.solver import CpuSolver
from actbench.flow.presets import PRESETS
from actbench.representations.flow import Flow
from actbench.workspace import Workspace
from tests.helpers import ROOT, Log, contents, prepare_from, shifting, write_video

BATCH = CpuSolver.batch_pairs
LENGTHS = (2, BATCH, BATCH + 1, BATCH + 2, 2 * BATCH + 1)
PREPARE = """
import sys, actbench
videos, labels, home = sys.argv[1:]
actbench.prepare("toy", videos, labels, "fast", encode="mos", device="cpu", workers=2, home=home)
"""


@pytest.fixture
def videos(tmp_path):
    for length in LENGTHS:
        write_video(tmp_path / "videos" / "move" / f"{length}.avi", shifting(length, seed=length))
    write_video(tmp_path / "videos" / "rest" / "still.avi", shifting(4, (0, 0)))
    return tmp_path / "videos"


def labels_of(folder):
    """Each video is its own group, so nothing is computed to find groups."""
    paths = sorted(folder.glob("*/*.avi"))
    rows = [f"{path},{path.parent.name},{path.stem}" for path in paths]
    (labels := folder.with_suffix(".csv")).write_text("\n".join(["video,label,group", *rows]))
    return labels


def prepared(workspace, folder, **options):
    """Returns each bar, and each note of what will be computed."""
    log = Log()
    prepare_from(workspace, folder, name="toy", labels=labels_of(folder), log=log, **options)
    return [event for event in log.events if isinstance(event, tuple) or "Computing" in event]


def start_prepare(videos, home):
    command = [sys.executable, "-c", PREPARE, videos, labels_of(videos), home]
    return subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL)


@pytest.mark.parametrize("preset", ["tvl1", "farneback", "dis"])
def test_every_video_has_all_its_flows_to_a_32nd_of_a_pixel(workspace, videos, preset):
    prepared(workspace, videos, flow=preset)
    for length in LENGTHS:
        video = open_dataset().videos[f"move/{length}"]
        assert (video.frames, len(video.flow())) == (length, length - 1)
        wanted = optical_flow(shifting(length, seed=length), preset)
        np.testing.assert_allclose(video.flow(), wanted, atol=1 / 32)


def test_reading_flow(workspace, videos):
    prepared(workspace, videos)
    dataset = open_dataset("toy")
    assert not dataset.videos["rest/still"].flow().any()
    video = dataset.videos[f"move/{BATCH}"]
    whole = video.flow()
    assert whole.dtype == np.float32
    for start, stop in [(2, 5), (None, 3), (3, None), (-2, None), (4, 99), (5, 2)]:
        np.testing.assert_array_equal(video.flow(start, stop), whole[start:stop], strict=True)
    stored = zarr.open(video.flow_path, mode="r")
    np.testing.assert_array_equal(stored[:] / 32, whole)
    assert stored.attrs["device"] == "cpu"


def test_stored_encodings_equal_those_made_on_reading(workspace, videos):
    prepared(workspace, videos)
    video = open_dataset().videos[f"move/{BATCH}"]
    derived = {name: video.encoded(name) for name in ("mos", "xy")}
    assert prepared(workspace, videos, encode=["mos", "xy"])[-1] == ("mos, xy", 6)
    wanted = {name: encode(video.flow(), name) for name in derived}
    shutil.rmtree(video.flow_path)
    for name in derived:
        np.testing.assert_array_equal(derived[name], wanted[name])
        np.testing.assert_array_equal(video.encoded(name), wanted[name])


def test_an_estimate_comes_first_and_a_repeat_does_nothing(workspace, videos):
    *_, estimate, bar = prepared(workspace, videos)
    assert estimate.startswith("Computing flow for 6 videos on cpu: about ")
    assert bar == ("flow", 6)
    assert prepared(workspace, videos) == [("checking files", 6)]


def test_idle_workers_share_one_video_and_change_no_byte(tmp_path):
    write_video(tmp_path / "videos" / "a" / "b.avi", shifting(7 * BATCH + 3))
    for workers in (1, 3):
        prepared(Workspace(tmp_path / str(workers)), tmp_path / "videos", workers=workers)
    assert contents(tmp_path / "1" / "cache") == contents(tmp_path / "3" / "cache")
    with Pool(3, ["cpu"]) as pool:
        videos = open_dataset(home=tmp_path / "1").manifest.videos
        assert list(pool.each(lambda video, job: job.threads(), videos)) == [3]


@pytest.mark.slow
def test_choices_are_remembered_until_changed(workspace, videos):
    prepared(workspace, videos, flow="fast", encode=["xy"])
    for seed, (options, wanted) in enumerate([({}, "flow, xy"), ({"encode": []}, "flow")]):
        write_video(videos / "rest" / f"{seed}.avi", shifting(3, seed=seed))
        assert prepared(workspace, videos, **options)[-1] == (wanted, 1)
    assert open_dataset().manifest.flows == ("fast",)


def test_a_cache_that_cannot_fit_is_refused_before_it_is_begun(demo, workspace, monkeypatch):
    nearly_full = shutil.disk_usage(workspace.root)._replace(free=100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: nearly_full)
    with pytest.raises(ActbenchError, match=r"needs about .* 100\.0 kB free"):
        build(demo.cache, [Flow(PRESETS["fast"])], demo.manifest.videos, Reporter())
    assert len(demo.cache.stored_keys()) == 1


@pytest.mark.slow
def test_four_workers_give_the_bytes_of_one(tmp_path, videos):
    shutil.copy(videos / "move" / "2.avi", videos / "move" / "twin.avi")
    for workers in (1, 4):
        prepared(Workspace(tmp_path / str(workers)), videos, encode=["mos"], workers=workers)
    assert len(contents(tmp_path / "1" / "cache")) == 6 * 2 * 2
    assert contents(tmp_path / "1" / "cache") == contents(tmp_path / "4" / "cache")


def test_a_deleted_chunk_is_an_error_until_prepare_mends_it(workspace, videos):
    prepared(workspace, videos)
    before, video = contents(workspace.cache), open_dataset().videos["rest/still"]
    next(video.flow_path.glob("c.*")).unlink()
    with pytest.raises(ActbenchError, match="damaged"):
        video.flow()
    assert prepared(workspace, videos)[-1] == ("flow", 1)
    assert contents(workspace.cache) == before


@pytest.mark.slow
def test_a_changed_video_is_never_cached_under_its_old_hash(workspace, videos):
    prepared(workspace, videos)
    old = find_manifest(workspace, "toy")
    write_video(videos / "rest" / "still.avi", shifting(5, (1, 0)))
    [(video, cause)] = build(Cache(workspace), [Flow(PRESETS["fast"])], old.videos, Reporter())
    assert (video.id, cause) == ("rest/still", "it has changed since the dataset was prepared")
    assert prepared(workspace, videos)[-1] == ("flow", 1)
    assert len(open_dataset().videos["rest/still"].flow()) == 4
    assert find_manifest(workspace, "toy").digest != old.digest


def peak_memory(videos, home):
    """Of the builder and of its decoder, in MB."""
    process, peaks = start_prepare(videos, home), {True: 0, False: 0}
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            builder = psutil.Process(process.pid)
            for each in (builder, *builder.children()):
                if ("actbench.video.worker" in each.cmdline()) or each is builder:
                    peaks[each is builder] = max(peaks[each is builder], each.memory_info().rss)
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.05)
    assert process.returncode == 0
    return np.array(list(peaks.values())) / 1e6


@pytest.mark.slow
@pytest.mark.long
def test_memory_does_not_grow_with_length(tmp_path):
    """The extra frames are 240 MB as RGB, and 320 MB as stored flow."""
    frames = shifting(50, (1, 0), (96, 128))
    optical_flow(frames[:2])  # compiling takes memory of its own
    peaks = []
    for repeats in (30, 160):
        write_video(tmp_path / str(repeats) / "a" / "b.avi", list(frames) * repeats, "XVID")
        peaks.append(peak_memory(tmp_path / str(repeats), tmp_path / f"home{repeats}"))
    assert peaks[0].min() > 0
    assert (peaks[1] - peaks[0] < [30, 100]).all()


@pytest.mark.slow
def test_preparing_again_never_switches_the_default_flow(workspace, videos):
    prepared(workspace, videos, flow="farneback")
    prepared(workspace, videos, flow="dis")
    prepared(workspace, videos, flow="farneback")
    assert open_dataset().preset == "dis"
    write_video(videos / "rest" / "new.avi", shifting(3, seed=1))
    (videos / "rest" / "bad.avi").touch()
    with pytest.raises(ActbenchError, match="1 of 8 videos failed"):
        prepared(workspace, videos)
    (videos / "rest" / "bad.avi").unlink()
    prepared(workspace, videos)
    assert open_dataset().preset == "dis"
    assert len(open_dataset().videos["rest/new"].flow()) == 2
