import copy
import json
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch

from actbench import ActbenchError
from actbench._utils.progress import Reporter
from actbench.experiment.names import make_entries
from actbench.experiment.runs import load_model, load_runs
from actbench.nn.backbone import make_backbone
from actbench.nn.checkpoints import Checkpoints
from actbench.nn.network import Stream
from actbench.nn.recipe import Recipe
from actbench.nn.trainer import Trainer, learning_rate
from tests.helpers import ROOT, actbench, wait_until

EAGER_TO_SAVE = """
from actbench.nn import checkpoints
checkpoints.MIN_INTERVAL_S = checkpoints.WORK_PER_SAVE = 0
from actbench.cli.main import main
main()
"""


@pytest.mark.parametrize(
    ("name", "first", "every", "steps", "dropout", "smallest"),
    [
        ("spatial", 0.001, 4000, 10_000, 0.9, 168),
        ("temporal", 0.005, 10_000, 30_000, 0.8, 192),
        ("mos", 0.005, 5000, 15_000, 0.8, 168),
    ],
)
def test_the_papers_schedules(name, first, every, steps, dropout, smallest):
    recipe = make_entries([name], "paper")[0].parameters
    assert (recipe.step_count(9537), recipe.dropout, recipe.smallest_crop_px) == (
        steps,
        dropout,
        smallest,
    )
    assert (recipe.batch, recipe.optimiser, recipe.weight_decay) == (256, "sgd", 0.0005)
    rates = [learning_rate(recipe, step, steps) for step in (0, every - 1, every, steps - 1)]
    assert rates == pytest.approx([first, first, first / 10, first / 100])


def test_one_cycle_is_torchs():
    optimiser = torch.optim.SGD([torch.zeros(1)])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, Recipe.learning_rate, 1000)
    for step in range(1000):
        assert learning_rate(Recipe(), step, 1000) == pytest.approx(
            schedule.get_last_lr()[0], abs=1e-5
        )
        optimiser.step()
        schedule.step()


def trained(stream, steps=3):
    def batches(steps, slots):
        for step in steps:
            random = torch.Generator().manual_seed(step)
            views = torch.randint(256, (10, stream.recipe.segments, 3, 32, 32), generator=random)
            yield views.byte(), torch.arange(10) % 3

    stream.set_scaling(np.full(3, 128), np.full(3, 64))
    Trainer(stream, steps, 3, 0).run(batches, Checkpoints(None), Reporter())
    return stream


def test_a_batch_that_does_not_fit_is_accumulated_to_the_same_step():
    recipe = Recipe(
        input_px=32, batch=10, segments=2, optimiser="sgd", precision="float32", learning_rate=0.01
    )
    layers = torch.nn.Conv2d(3, 2, 8, 8), torch.nn.Flatten(), torch.nn.Linear(32, 3)
    start = Stream(torch.nn.Sequential(*layers), recipe, 3, "cpu")
    start.backbone.get_classifier = torch.nn.Identity
    whole, cramped = trained(copy.deepcopy(start)), copy.deepcopy(start)

    def refuse_large_passes(module, inputs):
        if len(inputs[0]) > 6:
            raise torch.OutOfMemoryError

    cramped.register_forward_pre_hook(refuse_large_passes)
    torch.testing.assert_close(trained(cramped).state_dict(), whole.state_dict())
    assert not torch.allclose(whole.backbone[2].weight, start.backbone[2].weight)


def test_tsn_freezes_every_norm_but_the_first():
    recipe = Recipe(
        "resnet10t", False, input_px=32, batch=10, freeze_norm=True, precision="bfloat16"
    )
    stream = trained(Stream(make_backbone(recipe, 3, 3), recipe, 3, "cpu"))
    first, *others = (m for m in stream.modules() if isinstance(m, torch.nn.BatchNorm2d))
    assert first.running_mean.any()
    assert not any(norm.running_mean.any() or norm.bias.any() for norm in others)


def test_a_diverged_run_is_an_error_and_never_a_row(demo, workspace):
    result = actbench("run", "mos[tiny,learning_rate=10,epochs=3]", "--split", 1)
    assert (result.returncode, "Training diverged" in result.stderr) == (1, True)
    assert not load_runs(workspace, "demo")


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "a.pt").write_bytes(b"cut")
    with pytest.raises(ActbenchError, match=r"a\.pt is damaged"):
        Checkpoints(tmp_path / "a.pt").load()


def test_a_killed_run_resumes_to_the_same_scores(demo, workspace):
    arguments = ["run", "mos[tiny,epochs=8]", "--split", "1", "--device", "cpu"]
    assert actbench(*arguments).returncode == 0
    (folder,) = (workspace.runs / "demo").iterdir()
    calm = folder.rename(workspace.root / "calm")
    process = subprocess.Popen([sys.executable, "-c", EAGER_TO_SAVE, *arguments], cwd=ROOT)
    wait_until(lambda: any(workspace.checkpoints.glob("demo/*.pt")))
    process.kill()
    assert process.wait() != 0
    assert "Resuming from step" in actbench(*arguments).stderr
    for name in ("scores.npy", "curve.csv"):
        assert (folder / name).read_bytes() == (calm / name).read_bytes()
    assert len((folder / "curve.csv").read_text().splitlines()) == 1 + 32
    assert not list(workspace.checkpoints.glob("demo/*"))


def test_two_processes_under_torchrun_train_as_one(demo, workspace, monkeypatch):
    # With no batch normalisation or dropout, only rounding can differ.
    settings = (
        "backbone=test_vit,dropout=0,optimiser=sgd,learning_rate=0.05,precision=float32,epochs=2"
    )
    arguments = ["run", f"mos[tiny,{settings}]+length", "--split", "1", "--device", "cpu"]
    assert actbench(*arguments).returncode == 0
    alone = next(workspace.runs.rename(workspace.root / "alone").glob("demo/mos-*"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    command = [sys.executable, *launch.split(), "-m", "actbench", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 1), result.stderr
    (shared,) = workspace.runs.glob("demo/mos-*")
    assert json.loads((shared / "run.json").read_text())["provenance"]["processes"] == 2
    for name, weights in load_model(alone).items():
        np.testing.assert_allclose(load_model(shared)[name], weights, atol=1e-4)
    curves = [np.loadtxt(each / "curve.csv", delimiter=",", skiprows=1) for each in (alone, shared)]
    np.testing.assert_allclose(*curves, rtol=1e-3)
