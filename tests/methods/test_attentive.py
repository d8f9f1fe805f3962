"""The attentive probe, on the tokens of every kind of backbone."""

import numpy as np
import pytest
import torch

import actbench
from actbench import ActbenchError
from actbench.encoders.build import blank_frames
from actbench.experiment.variants import make_entries
from tests.encoders.small_models import FAMILIES, save_small_model
from tests.helpers import ROOT, Log, shifting, write_video

ENCODER = f"{ROOT}/examples/enc.py:Enc[width=8]"


def tokens_of(backbone, **settings):
    (entry,) = make_entries(
        ["attentive[learning_rate=0.01]"], None, {"backbone": backbone, **settings}
    )
    encoder = entry.parameters.tokens.hold_on_device("cpu")
    return encoder.embed(blank_frames(2 * encoder.setup.view_frames))


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_of_transformers_gives_tokens(family, tmp_path):
    views, tokens, _ = tokens_of(save_small_model(family, tmp_path)).shape
    assert views == 2 < tokens


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backbone", "settings", "shape"),
    [
        ("resnet10t", {"input_px": 64}, (4, 512)),
        ("test_vit", {"input_px": 64}, (17, 64)),
        ("swin_tiny_patch4_window7_224", {}, (49, 768)),
        ("r3d_18", {"frames": 8}, (49, 512)),
        ("mvit_v2_s", {}, (393, 768)),
    ],
)
def test_maps_and_sequences_become_tokens(backbone, settings, shape):
    assert tokens_of(backbone, pretrained=False, **settings).shape == (2, *shape)


def test_a_module_that_pools_is_told_how_to_give_tokens():
    pooling = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    with pytest.raises(ActbenchError, match="forward_features"):
        tokens_of(pooling, input_px=32)


@pytest.mark.slow
def test_it_learns_the_order_of_frames_which_a_probe_cannot_see(tmp_path):
    for number in range(24):
        frames = shifting(5, (0, 0), (32, 32), seed=number) * np.linspace(0.2, 1, 5)[:, None, None]
        for name, step in (("brighter", 1), ("darker", -1)):
            write_video(tmp_path / f"videos/{name}/{number}.avi", frames[::step].astype(np.uint8))
    labels = [f"{name}/{n}.avi,{name},{n}" for name in ("brighter", "darker") for n in range(24)]
    (tmp_path / "labels.csv").write_text("\n".join(["video,label,group", *labels]))
    actbench.prepare("mine", tmp_path / "videos", tmp_path / "labels.csv", "none", progress=False)
    settings = {"backbone": "resnet10t", "pretrained": False, "input_px": 32}
    results = actbench.run(
        ["attentive", "probe"], splits=1, settings=settings, progress=(log := Log())
    )
    attentive, probe = results.runs
    assert attentive.correct.mean() > 0.9 > 0.7 > probe.correct.mean()
    assert attentive.record.chosen.startswith("learning_rate=")
    assert "Computing tokens, embeddings for 48 videos on cpu: about" in log.text
    assert actbench.clean("tokens", progress=False) > 0


@pytest.mark.slow
def test_blocks_of_self_attention_and_several_views_train_and_predict(demo):
    method = f"attentive[paper,backbone={ENCODER},clips=2,crops=2,epochs=1,depth=2]"
    rates = {"learning_rate": 0.001, "weight_decay": 0.1}
    (run,) = actbench.run(method, splits=1, settings=rates, progress=False).runs
    (found,) = actbench.predict("attentive", demo.videos[run.record.ids[0]].path, progress=False)
    assert [found.scores[name] for name in demo.classes] == pytest.approx(run.scores[0], abs=1e-4)
