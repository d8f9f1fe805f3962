"""A command decodes each file once, and computes nothing twice for windows that overlap."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np
import pytest
import torch

import actbench
from actbench import ActbenchError
from actbench.flow.cpu.solver import CpuSolver
from actbench.plugin import GreyFrames, Method, Summary
from actbench.representations.thumbnails import FRAMES, signature_frames
from actbench.video.decoder import Decoder
from tests.helpers import Log, class_folders, distance, shifting
from tests.videos import encode_video


@pytest.fixture
def passes(monkeypatch):
    """Counts the passes over each file, but not the trials on its first frames."""
    counts = Counter()
    read = Decoder.read

    def counted(self, path, requests):
        counts[path.name] += not requests[0].limit
        yield from read(self, path, requests)

    monkeypatch.setattr(Decoder, "read", counted)
    return counts


@pytest.fixture
def mixed_rates(tmp_path):
    for number, rate in enumerate([25, 25, 25, 25, 30, 30]):
        frames = shifting(12, (number % 2, 1), (32, 48), seed=number)
        encode_video(tmp_path / "videos" / "ab"[number % 2] / f"{number}.mp4", frames, rate=rate)
    return tmp_path / "videos"


@pytest.mark.parametrize("flow", ["none", "fast"])
def test_prepare_decodes_once_and_says_first_that_it_resamples(mixed_rates, passes, flow):
    dataset = actbench.prepare("mine", mixed_rates, flow=flow, progress=(log := Log()))
    assert passes == {f"{number}.mp4": 1 for number in range(6)}
    assert [dataset.videos[name].frames for name in ("a/0", "a/4")] == [12, 10]
    work = log.text.index("Decoding 6" if flow == "none" else "Computing flow")
    assert log.text.index("Resampling 2 clips to 25") < work


def test_a_new_video_gets_every_flow_from_one_pass(mixed_rates, passes):
    actbench.prepare("mine", mixed_rates, flow="fast", progress=False)
    actbench.prepare("mine", flow="dis", progress=False)
    new = encode_video(mixed_rates / "a" / "new.mp4", shifting(12, shape=(32, 48), seed=9))
    passes.clear()
    actbench.prepare("mine", progress=False)
    assert passes == {"new.mp4": 1}
    for flow in ("fast", "dis"):
        cached = actbench.open_dataset(flow=flow).videos["a/new"].flow()
        solved = actbench.optical_flow(actbench.read_frames(new), flow)
        np.testing.assert_allclose(cached, solved, atol=1 / 31)


def test_counting_still_finds_a_damaged_picture(tmp_path):
    for seed, name in enumerate(["a/one", "a/two", "b/one", "b/two"]):
        (folder := tmp_path / "videos" / name).mkdir(parents=True)
        for number, frame in enumerate(shifting(20, seed=seed)):
            cv2.imwrite(str(folder / f"{number:03}.png"), frame)
    (folder / "007.png").write_bytes((folder / "007.png").read_bytes()[:200])
    with pytest.raises(ActbenchError, match=r"007\.png is damaged"):
        actbench.prepare("mine", tmp_path / "videos", flow="none", progress=False)


def test_a_signature_takes_the_frames_that_stored_ones_were_made_of():
    for length in (*range(1, 300), 511, 512, 513, 9000):
        held, stride = [], 1
        for number in range(length):
            held += [number] * (number % stride == 0)
            if len(held) == 128:
                held, stride = held[::2], 2 * stride
        middles = [held[(2 * part + 1) * len(held) // (2 * FRAMES)] for part in range(FRAMES)]
        assert signature_frames(length) == middles


@pytest.mark.parametrize("options", [{}, {"rotation": 90}, {"tags": {"colorspace": 1}}])
def test_a_large_frame_that_is_shrunk_first_gives_the_same_flow(tmp_path, options):
    planes = [shifting(2, shape=(144, 192), seed=seed) for seed in range(3)]
    large = [cv2.resize(frame, (768, 576)) for frame in np.stack(planes, axis=-1)]
    path = encode_video(tmp_path / "large.mp4", large, **options)
    quick = np.stack(list(Decoder().frames(path, True, 256)))
    colour = np.stack(list(Decoder().frames(path, False, 256)))
    assert distance(actbench.optical_flow(quick), actbench.optical_flow(colour)) < 0.02


def test_frames_as_small_as_the_published_ones_are_shrunk_from_rgb(tmp_path):
    path = encode_video(tmp_path / "small.mp4", shifting(2, shape=(240, 320)))
    for frame, grey in zip(
        actbench.read_frames(path), Decoder().frames(path, True, 120), strict=True
    ):
        small = cv2.resize(frame, (160, 120), interpolation=cv2.INTER_AREA)
        np.testing.assert_array_equal(grey, cv2.cvtColor(small, cv2.COLOR_RGB2GRAY))


@dataclass(frozen=True)
class TwoSizes(Summary):
    """Reads two sizes of frames in turns, one of them far ahead of the other."""

    name = "two-sizes"
    source = GreyFrames(16)
    all_sources = (source, GreyFrames(8))

    def compute(self, items, job):
        first = list(islice(items, 3))
        smaller = list(job.stream(GreyFrames(8)))
        yield np.array([len([*first, *items]), len(smaller)])


class CountsFrames(Method):
    @classmethod
    def inputs(cls, parameters, flow):
        return {"counts": TwoSizes()}

    def fit(self, training):
        assert {tuple(clip.read("counts")[0]) for clip in training.clips} == {(9, 9)}

    def predict(self, clips):
        return np.full((len(clips), 2), 0.5)

    def state(self):
        return {}

    def restore(self, state, class_count):
        pass


def test_readers_of_one_pass_lose_no_frame_in_whatever_order_they_read(tmp_path, passes):
    actbench.prepare("mine", class_folders(tmp_path / "v", frames=9), flow="none", progress=False)
    passes.clear()
    actbench.run(CountsFrames, splits=1, progress=False)
    assert set(passes.values()) == {2}  # each name is in both classes


@pytest.mark.slow
def test_several_models_share_a_pass(mixed_rates, passes):
    actbench.prepare("mine", mixed_rates, flow="none", progress=False)
    passes.clear()
    names = ("resnet10t", "test_resnet")
    methods = [f"knn[backbone={name},pretrained=false,input_px=32,frames=2]" for name in names]
    actbench.run(methods, splits=1, progress=False)
    assert set(passes.values()) == {1}


@pytest.fixture(params=[25, 30])
def recording(request, mixed_rates, tmp_path):
    """Four seconds, at the dataset's rate or at another."""
    actbench.prepare("mine", mixed_rates, flow="fast", progress=False)
    frames = shifting(4 * request.param, shape=(32, 48))
    return encode_video(tmp_path / "long.mp4", frames, rate=request.param)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["temporal[tiny,epochs=1]", "hog-hof-bow[words=4]"])
def test_overlapping_windows_share_one_pass_and_each_flow(recording, passes, monkeypatch, method):
    (run,) = actbench.run(method, splits=1, progress=False).runs
    apart = actbench.predict(run.name, recording, window=1, progress=False)
    pairs = []
    solve = CpuSolver.solve
    monkeypatch.setattr(CpuSolver, "solve", lambda *a: pairs.append(len(a[2])) or solve(*a))
    passes.clear()
    close = actbench.predict(run.name, recording, window=1, stride=0.25, progress=False)
    assert passes == {"long.mp4": 1}
    assert 99 <= sum(pairs) < 110  # with the trial of the cost
    for found, expected in zip(close[::4], apart, strict=True):
        assert found.scores == pytest.approx(expected.scores, abs=1e-5)


@pytest.mark.slow
def test_overlapping_windows_share_each_frames_features(recording, passes):
    method = "probe[backbone=test_resnet,pretrained=false,input_px=32,frames=5]"
    (run,) = actbench.run(method, splits=1, progress=False).runs
    apart = actbench.predict(run.name, recording, window=1, progress=False)
    embedded = []

    def count(module, arguments):
        if isinstance(module, torch.nn.Conv2d) and module.in_channels == 3:
            embedded.append(len(arguments[0]))

    passes.clear()
    with torch.nn.modules.module.register_module_forward_pre_hook(count):
        close = actbench.predict(run.name, recording, window=1, stride=0.2, progress=False)
    assert passes == {"long.mp4": 1}
    assert len(close) == 16
    assert 20 <= sum(embedded) <= 30  # with the trial, where each by itself would take 80
    for found, expected in zip(close[::5], apart, strict=True):
        assert found.scores == pytest.approx(expected.scores, abs=0.02)
