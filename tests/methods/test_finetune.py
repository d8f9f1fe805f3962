"""finetune on each kind of backbone, and the manual's example."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import torchvision
from torch import nn

import actbench
from actbench.experiment.variants import make_entries
from actbench.methods.base import Context
from actbench.nn import trainer
from actbench.nn.recipe import Recipe
from actbench.nn.sampling import ClipSampler, FrameSequence
from actbench.nn.trainer import Trainer
from tests.encoders.small_models import save_small_model
from tests.helpers import ROOT, Log, class_folders, example, prepare_from, run_methods

QUICK = {"steps": 2, "batch": 2, "test_samples": 1, "precision": "float32"}


@pytest.fixture
def mine(tmp_path, workspace):
    prepare_from(workspace, class_folders(tmp_path / "videos"), flow="dis")
    return actbench.open_dataset()


def new_model(**settings):
    (variant,) = make_entries(["finetune"], settings={**QUICK, **settings})
    method = variant.method(variant.parameters, Context(0, "cpu", Log()))
    method._build_model(3, with_weights=True)
    return method.model


@pytest.mark.slow
def test_the_manuals_network_learns_motion_in_a_script_with_loader_processes(tmp_path, demo):
    script = example("train_net.py")
    assert len(script.splitlines()) < 10
    # As on a GPU. With no `__main__` guard, a worker that ran the script would run it all again.
    start = "import actbench.nn.loader as l\nl.worker_count = lambda *_: 1\n"
    start += "l._MIN_BYTES_PER_WORKER = 1\nprint('started')\n"
    script = script.replace('"finetune", ', '"finetune", splits=1, ')
    (tmp_path / "net.py").write_text(f"{start}{script}print(results.to_dataframe().top1[0])")
    ran = subprocess.run([sys.executable, tmp_path / "net.py"], capture_output=True, text=True)
    assert ran.stdout.count("started") == 1, ran.stderr
    assert float(ran.stdout.split()[-1]) > 0.35  # chance is 0.125


@pytest.mark.parametrize(
    ("family", "kind"), [("xclip", "rgb"), ("clip", "xy"), ("vjepa2", "mos"), ("vivit", "rgb")]
)
@pytest.mark.slow
def test_a_transformer_trains_and_its_saved_model_predicts(tmp_path, mine, family, kind):
    folder = save_small_model(family, tmp_path / family)
    (run,) = run_methods(mine, "finetune", settings={**QUICK, "backbone": folder, "input": kind})
    (found,) = actbench.predict("finetune", mine.videos[run.record.ids[0]].path, progress=False)
    np.testing.assert_allclose([found.scores[c] for c in mine.classes], run.scores[0], atol=1e-5)
    (saved,) = mine.cache.workspace.runs.glob("mine/*/model.npz")
    assert not [name for name in np.load(saved) if "text_model" in name or "predictor" in name]


@pytest.mark.parametrize("family", ["videomae", "vivit"])
def test_it_starts_from_the_frozen_models_features(tmp_path, family):
    model = new_model(backbone=save_small_model(family, tmp_path), dropout=0).eval()
    model.set_normalisation(*model.rgb_normalisation())
    colours = np.random.default_rng(0).integers(256, size=(4, 1, 1, 3), dtype=np.uint8)
    frames = np.tile(colours, (1, 32, 32, 1))
    frozen = model.encoder(model.encoder.preprocess(frames)[None])
    logits = model(torch.from_numpy(frames).permute(0, 3, 1, 2)[None])
    torch.testing.assert_close(logits, model.head(frozen), atol=1e-4, rtol=0)
    assert (model.recipe.learning_rate, model.recipe.head_rate) == (5e-5, pytest.approx(20))


class Whole(nn.Module):
    num_frames, image_size = 3, 32

    def __init__(self, num_classes, in_channels):
        super().__init__()
        self.linear = nn.Linear(in_channels * self.num_frames, num_classes)

    def forward(self, clips):
        return self.linear(clips.mean(dim=(3, 4)).flatten(1))


@pytest.mark.slow
def test_a_class_that_takes_the_number_of_classes_is_the_whole_network(mine):
    model = new_model(backbone=Whole, input="xy")
    assert [tuple(weights.shape) for weights in model.parameters()] == [(3, 6), (3,)]
    settings = {**QUICK, "backbone": Whole, "input": "xy", "epochs": 0, "steps": 30}
    (run,) = run_methods(mine, "finetune[learning_rate=0.1]", settings=settings)
    np.testing.assert_array_equal(run.scores.argmax(axis=1), run.record.labels)


@pytest.mark.slow
def test_other_starting_weights_make_another_run(mine):
    keys = set()
    for _ in range(2):
        net = nn.Sequential(nn.Conv2d(3, 2, 1), nn.AdaptiveAvgPool2d(1))
        before = net[0].weight.clone()
        (run,) = run_methods(mine, "finetune", settings={**QUICK, "backbone": net, "input_px": 32})
        keys.add(run.record.config.key)
        assert torch.equal(net[0].weight, before)
    assert len(keys) == 2


@pytest.mark.parametrize(
    ("length", "stride", "first", "last"),
    [
        (20, 2, [4, 6, 8], [12, 14, 16]),
        (12, 0, [1, 5, 9], [3, 7, 11]),
        (2, 4, [0, 0, 1], [0, 0, 1]),
    ],
)
def test_which_frames_a_test_view_has(length, stride, first, last):
    frames = np.tile(np.arange(length, dtype=np.uint8)[:, None, None, None], (1, 8, 8, 3))
    clip = FrameSequence(length, lambda start, stop, transform: frames[start:stop])
    sampler = ClipSampler(Recipe(input_px=32, test_samples=2), None, 3, stride)
    views = [sampler.test_views(clip, sample)[0, :, 0, 0, 0].tolist() for sample in (0, 1)]
    assert views == [first, last]


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["resnet18.a1_in1k", "r3d_18"])
def test_a_convolutional_network_trains_at_its_rate_and_predicts(tmp_path, mine, backbone):
    settings = {**QUICK, "backbone": backbone, "input_px": 32, "frames": 2, "test_samples": 2}
    weights = tmp_path / "weights.pt"
    if backbone == "r3d_18":
        torch.save(torchvision.models.video.r3d_18().state_dict(), weights)
        settings["weights"] = str(weights)
    assert new_model(**settings).recipe.learning_rate == 5e-4
    (run,) = run_methods(mine, "finetune", settings=settings)
    weights.unlink(missing_ok=True)  # the saved model is whole without it
    (found,) = actbench.predict("finetune", mine.videos[run.record.ids[0]].path, progress=False)
    np.testing.assert_allclose([found.scores[c] for c in mine.classes], run.scores[0], atol=1e-5)


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_scores(mine, monkeypatch):
    monkeypatch.setattr(trainer, "MIN_INTERVAL_S", 0)
    monkeypatch.setattr(trainer, "WORK_PER_SAVE", 0)
    settings = {**QUICK, "backbone": Whole, "steps": 6}
    (whole,) = run_methods(mine, "finetune", settings=settings)
    step = Trainer._step

    def interrupted(self, number, *batch):
        if number == 3:
            raise KeyboardInterrupt
        return step(self, number, *batch)

    shutil.rmtree(mine.cache.workspace.runs)
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run_methods(mine, "finetune", settings=settings)
    log = Log()
    (resumed,) = run_methods(mine, "finetune", settings=settings, log=log)
    assert "Resuming from step 3." in log.text
    np.testing.assert_array_equal(resumed.scores, whole.scores)


def test_the_tutorials_network_takes_flow_and_is_trained_whole():
    model = new_model(backbone=f"{ROOT}/examples/net.py:Net", input="xy")
    logits = model(torch.randint(0, 256, (2, 8, 2, 32, 32), dtype=torch.uint8))
    logits.sum().backward()
    assert logits.shape == (2, 3)
    assert all(parameter.grad is not None for parameter in model.parameters())
