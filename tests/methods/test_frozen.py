"""probe, knn and zero-shot, as a user runs them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import actbench
from actbench import ActbenchError
from actbench._utils.progress import Reporter
from actbench.experiment.model import build_inputs, make_clip
from actbench.experiment.variants import make_entries
from actbench.methods.base import Context, TrainingSet
from tests.encoders.colours import COLOURS, MODULE, colour_backbone, prepare_colours
from tests.helpers import Log, run_methods


@pytest.fixture
def colours(tmp_path, workspace):
    return prepare_colours(tmp_path / "videos", workspace)


@pytest.fixture
def backbone(tmp_path):
    return colour_backbone(tmp_path)


def top1(run):
    return np.mean(run.scores.argmax(axis=1) == run.record.labels)


@pytest.mark.slow
def test_the_three_methods_share_one_pass(colours, backbone):
    log = Log()
    names = ("probe[c=auto]", "knn", "zero-shot")
    runs = run_methods(colours, *names, settings={"backbone": backbone}, log=log)
    assert [top1(run) for run in runs] == [1, 1, 1]
    assert log.text.count("Computing embeddings") == 1


@pytest.mark.slow
def test_edited_code_is_embedded_again_and_never_meets_the_old_model(tmp_path, colours, backbone):
    name = f"zero-shot[backbone={backbone}]"
    run_methods(colours, name)
    video = next(video for video in colours.videos.values() if video.label == 0)
    assert actbench.predict(name, video.path, progress=False)[0].label == "blue"
    (tmp_path / "net.py").write_text(MODULE.replace("(2, 3))", "(2, 3)).roll(1, 1)"))
    with pytest.raises(ActbenchError, match="have changed"):
        actbench.predict(name, video.path, progress=False)
    assert top1(*run_methods(colours, name)) == 0


@pytest.mark.slow
def test_the_users_class_names_are_read_each_time(tmp_path, colours, backbone):
    table = tmp_path / "names.csv"
    name = f"zero-shot[backbone={backbone},class_names={table},prompts=so {{}}, really|{{}}]"
    table.write_text("class,text\nblue,blue\ngreen,green\n")
    with pytest.raises(ActbenchError, match="no text for the class red"):
        run_methods(colours, name)
    assert not any(key.startswith("embeddings") for key in colours.cache.stored_keys())
    table.write_text("class,text\nblue,blue\ngreen,green\nred,red\n")
    assert top1(*run_methods(colours, name)) == 1
    table.write_text("class,text\nblue,green\ngreen,red\nred,blue\n")
    assert top1(*run_methods(colours, name)) == 0


@pytest.mark.slow
def test_zero_shot_needs_no_training_video_and_takes_any_classes(colours, backbone):
    (variant,) = make_entries([f"zero-shot[backbone={backbone}]"])
    inputs = variant.inputs(colours.flow)
    red = next(video for video in colours.manifest.videos if video.label == 2)
    build_inputs(colours.cache, inputs.values(), [red], Reporter())
    method = variant.method(variant.parameters, Context(0, "cpu", Reporter()))
    method.fit(TrainingSet([], np.zeros(0), np.zeros(0), 2, ["DarkRed", "blue"]))
    clip = make_clip(colours.cache, red.sha256, red.frames, inputs)
    np.testing.assert_allclose(method.predict([clip]), [[1, 0]], atol=1e-6)


@pytest.mark.slow
def test_a_module_from_python_is_known_by_its_weights(colours):
    module = nn.Sequential(nn.Conv3d(3, 4, 1), nn.AdaptiveAvgPool3d(1))
    settings = {"backbone": module, "input_px": 32}

    def key():
        (run,) = run_methods(colours, "knn", settings=settings)
        assert run.name == "knn[backbone=python:Sequential,input_px=32]"
        return run.record.config.key

    before = key()
    assert key() == before
    assert module.training
    video = next(iter(colours.videos.values()))
    assert actbench.predict("knn", video.path, progress=False)[0].label == COLOURS[video.label]
    with torch.no_grad():
        module[0].bias += 1
    assert key() != before


@pytest.mark.parametrize(
    ("name", "backbone", "cause"),
    [
        ("zero-shot", "resnet18", "needs a model with a text tower"),
        ("knn", "resnet1", "Unknown timm backbone"),
        ("knn", "R3D_18", "Did you mean 'r3d_18'"),
        ("knn", "https://huggingface.co/owner/model/tree/main", "backbone as owner/model"),
        ("knn", "r3d_18.best", "Unknown r3d_18 weights"),
        ("knn", __file__, "as in .*:NAME"),
        ("knn", f"{__file__}:Nothing", "has no torch module"),
        ("knn", "python:Gone", "another Python process"),
        ("knn", 3, "must be a model's name"),
        ("knn", nn.Linear, "Cannot build the backbone python:Linear"),
        ("knn", Path, "not a torch.nn.Module"),
        ("knn", nn.Linear(3, 3), r"fails on images of the shape \(1, 3, 224, 224\)"),
        ("finetune", nn.Identity(), r"must return the shape \(n, features\)"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_wrong_backbone_is_named_before_any_decoding(demo, name, backbone, cause):
    before = demo.cache.stored_keys()
    with pytest.raises(ActbenchError, match=cause):
        run_methods(demo, name, settings={"backbone": backbone})
    assert demo.cache.stored_keys() == before


def test_a_timm_models_defaults_have_one_name():
    assert make_entries(["probe[frames=5,input_px=224]"])[0].row_name() == "probe"
