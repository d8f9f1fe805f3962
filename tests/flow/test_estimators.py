"""A user's flow estimator, by the manual's recipe, and RAFT with random weights."""

import json
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import optical_flow as models

import actbench
from actbench.datasets.flows import computed_flow
from actbench.errors import ActbenchError, InputError
from actbench.flow.estimator import ESTIMATORS
from actbench.flow.presets import PRESETS
from actbench.plugin import Encoded, FlowEstimator, Representation, get_encoding
from actbench.representations.descriptors import Descriptors
from actbench.representations.flow import Flow
from actbench.representations.frames import GreyFrames
from actbench.representations.imported import ImportRecord
from tests.helpers import Log, Trap, class_folders, example, shifting, write_video

RECIPE = example("deep.py")
CHOICE = "deep.py:Deep[blur_px=0.5]"
NAME = "deep[blur_px=0.5]"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deep.py").write_text(RECIPE)
    (tmp_path / "speed.py").write_text(example("mean_speed.py"))
    class_folders(tmp_path / "videos")
    return tmp_path


def as_in_a_new_process():
    del ESTIMATORS._classes["deep"]


@pytest.mark.slow
def test_the_manuals_estimator_from_preparing_to_cleaning(files, command):
    assert len(RECIPE.splitlines()) < 40
    command("prepare", "mine", "--from", "videos", "--flow", CHOICE, "--encode", "xy")
    as_in_a_new_process()
    flow = actbench.open_dataset().videos["right/0"].flow()
    np.testing.assert_allclose(np.median(flow, axis=(0, 1, 2)), [1, 0], atol=0.3)
    row = f"mean-speed[flow={NAME}]"
    assert row in command("run", "speed.py", "--split", 1)
    command("verify", "mine")
    assert "deep" not in ESTIMATORS.all()

    with pytest.raises(InputError, match=r"deep is not installed. Name it with --flow FILE"):
        command("predict", row, "videos/down/0.avi")
    with pytest.raises(InputError, match="other inputs"):
        command("predict", row, "videos/down/0.avi", "--flow", "deep.py")
    found = command("predict", row, "videos/down/0.avi", "--flow", CHOICE, "--format", "json")
    assert json.loads(found)[0]["label"] == "down"

    as_in_a_new_process()
    command("clean", NAME)
    assert not list(files.glob("home/cache/flow-*"))
    with pytest.raises(InputError, match="cleaned away"):
        actbench.open_dataset()


@pytest.mark.slow
def test_edited_code_gives_new_flow_and_a_new_run(files):
    def run():
        log = Log()
        actbench.run("speed.py", splits=1, flow=CHOICE, progress=log)
        return "Computing flow" in log.text, len(list(files.glob("home/runs/mine/*/run.json")))

    actbench.prepare("mine", "videos", flow=CHOICE, workers=1)
    assert run() == (False, 1)
    (files / "deep.py").write_text(RECIPE.replace("calc(first, second", "calc(second, first"))
    assert run() == (True, 2)
    assert np.median(actbench.open_dataset(flow=CHOICE).videos["right/0"].flow()[..., 0]) < -0.7


@pytest.mark.slow
def test_new_videos_need_the_code_again(files):
    actbench.prepare("mine", "videos", flow=CHOICE, workers=1)
    as_in_a_new_process()
    write_video(files / "videos" / "down" / "new.avi", shifting(4, (0, 1), (32, 48), seed=7))
    with pytest.raises(InputError, match=r"Name it with flow='FILE\.py:CLASS'"):
        actbench.prepare("mine", "videos", workers=1)
    log = Log()
    assert actbench.prepare("mine", flow="dis", workers=1, progress=log).manifest.flows == ("dis",)
    assert f"Some videos lack {NAME} flow" in log.text
    assert actbench.prepare("mine", flow=CHOICE, workers=1).manifest.flows == ("dis", NAME)


class Still(FlowEstimator):
    def estimate(self, frames, device):
        return np.zeros((len(frames) - 1, *frames.shape[1:3], 2))


class ChannelsFirst(Still):
    def estimate(self, frames, device):
        return super().estimate(frames, device).transpose(0, 3, 1, 2)


class Diverged(Still):
    def estimate(self, frames, device):
        return super().estimate(frames, device) + np.nan


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (ChannelsFirst, r"must return the shape \(1, 48, 64, 2\), and it gave \(1, 2, 48, 64\)"),
        (Diverged, "not finite"),
        (dict, "not a subclass of FlowEstimator"),
        ("rafts", "Did you mean 'raft'"),
        ("tvl1[warps=3]", "has no settings"),
        ("raft[iterations=0]", "iterations: Input should be greater"),
        ("raft[weights=absent.pth]", "absent.pth are not a file"),
    ],
)
def test_a_faulty_estimator_is_named(choice, message):
    with pytest.raises(ActbenchError, match=message):
        actbench.optical_flow(shifting(2), choice)


def test_an_estimators_code_is_in_the_key_of_whatever_holds_its_flow():
    @dataclass(frozen=True)
    class Beside(Representation):
        name = "beside"
        other: Representation

        def compute(self, items, job):
            return items

    assert len({Beside(computed_flow(cls)[1]).key for cls in (Still, Diverged)}) == 2


def test_renaming_a_class_changes_no_key():
    def keys():
        flows = [Flow(preset) for preset in PRESETS.values()]
        encoded = [Encoded(flows[0], get_encoding(name)) for name in ("xy", "mos")]
        return [made.key for made in (*flows, *encoded, Descriptors("hof", flows[0]))]

    before = keys()
    values = (*PRESETS.values(), get_encoding("xy"), get_encoding("mos"), GreyFrames())
    names = {type(value): type(value).__name__ for value in values}
    try:
        for cls in names:
            cls.__name__ = "Renamed"
        assert keys() == before
    finally:
        for cls, name in names.items():
            cls.__name__ = name


def test_an_import_named_raft_keeps_its_name(files, workspace):
    actbench.prepare("mine", "videos", flow="none", workers=1)
    ImportRecord(20.0, "0" * 64).save(workspace, "mine", "raft")
    assert actbench.open_dataset(flow="raft").flow.name == "imported"
    ImportRecord(20.0, "0" * 64).save(workspace, "mine", "still")
    with pytest.raises(InputError, match="has imported flow named still"):
        actbench.open_dataset(flow=Still)


@pytest.fixture
def random_raft(tmp_path):
    torch.manual_seed(0)
    network = models.raft_small().eval()
    torch.save(network.state_dict(), tmp_path / "small.pth")
    return network, tmp_path / "small.pth"


def colour_frames(count, shape):
    return np.stack([shifting(count, shape=shape, seed=seed) for seed in range(3)], axis=-1)


@pytest.mark.parametrize("size", ["small", "large"])
def test_raft_equals_torchvisions_pipeline(tmp_path, size):
    torch.manual_seed(0)
    network = getattr(models, f"raft_{size}")().eval()
    state = {f"module.{name}": each.clone() for name, each in network.state_dict().items()}
    save_file(state, tmp_path / "w.safetensors")
    frames = colour_frames(3, (128, 136))
    images = torch.from_numpy(frames).permute(0, 3, 1, 2)
    with torch.no_grad():
        pair = models.Raft_Large_Weights.DEFAULT.transforms()(images[:-1], images[1:])
        expected = network(*pair, num_flow_updates=2)[-1].permute(0, 2, 3, 1).numpy()
    flow = actbench.optical_flow(frames, f"raft[weights={tmp_path}/w.safetensors,iterations=2]")
    assert np.abs(expected).mean() > 0.05
    np.testing.assert_allclose(flow, expected, atol=1e-3)


@pytest.mark.slow
def test_raft_prepares_small_colour_videos_and_is_known_by_its_bytes(tmp_path, random_raft):
    network, file = random_raft
    frames = colour_frames(3, (34, 50))
    folder = class_folders(tmp_path / "videos", each=2, frames=2)
    write_video(folder / "down" / "colour.avi", frames)
    choice = f"raft[weights={file},iterations=1]"
    dataset = actbench.prepare("mine", folder, flow=choice, device="cpu", workers=1)
    cached = dataset.videos["down/colour"].flow()
    np.testing.assert_allclose(cached, actbench.optical_flow(frames, choice), atol=1 / 30)

    moved = shutil.move(file, tmp_path / "moved.pth")
    np.testing.assert_array_equal(actbench.open_dataset().videos["down/colour"].flow(), cached)
    assert computed_flow(f"raft[weights={moved},iterations=1]")[1].key == dataset.flow.key
    torch.save({name: 2 * each for name, each in network.state_dict().items()}, file)
    assert actbench.open_dataset().flow.key != dataset.flow.key


def test_wrong_weights_are_refused_before_the_dataset_is_touched(tmp_path, workspace):
    for name, content, message in [
        ("trap", {"weight": Trap(tmp_path / "sprung")}, "is not weights"),
        ("authors", {"module.fnet.conv1.weight": torch.ones(1)}, "the code of RAFT's authors"),
        ("other", {"fc.weight": torch.ones(1)}, "not the weights of torchvision's RAFT"),
    ]:
        torch.save(content, tmp_path / name)
        with pytest.raises(InputError, match=message):
            actbench.prepare("mine", tmp_path, flow=f"raft[weights={tmp_path / name}]")
    assert not (tmp_path / "sprung").exists()
    assert not workspace.datasets.exists()


def test_raft_refuses_huge_frames(random_raft):
    with pytest.raises(InputError, match="up to 1920x1088 px, not 3840x2160"):
        actbench.optical_flow(
            np.zeros((2, 2160, 3840), np.uint8), f"raft[weights={random_raft[1]}]"
        )
