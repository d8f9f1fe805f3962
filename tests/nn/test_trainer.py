import subprocess
import sys

import numpy as np
import pytest
import torch

from actbench import ActbenchError
from actbench.experiment.variants import make_entries
from actbench.nn import trainer
from actbench.nn.recipe import Recipe
from actbench.nn.trainer import Checkpoints, make_scheduler
from actbench.runs.store import load_runs
from tests.helpers import ROOT, Log, actbench, wait_until
from tests.nn.small_training import VideoNet, learnt, train

EAGER_TO_SAVE = """
from actbench.nn import trainer
trainer.MIN_INTERVAL_S = trainer.WORK_PER_SAVE = 0
from actbench.cli.main import main
main()
"""


def rates_of(scheduler, steps):
    scheduler.optimizer.step()
    rates = []
    for _ in range(steps):
        rates.append(scheduler.get_last_lr()[0])
        scheduler.step()
    return np.array(rates)


def learning_rates(recipe, steps):
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=recipe.learning_rate)
    return rates_of(make_scheduler(optimiser, recipe, steps), steps)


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
    rates = learning_rates(recipe, steps)[[0, every - 1, every, steps - 1]]
    assert rates == pytest.approx([first, first, first / 10, first / 100])


def test_one_cycle_is_torchs():
    optimiser = torch.optim.SGD([torch.zeros(1)])
    wanted = torch.optim.lr_scheduler.OneCycleLR(optimiser, Recipe.learning_rate, 1000)
    assert learning_rates(Recipe(), 1000) == pytest.approx(rates_of(wanted, 1000), abs=1e-5)


def test_a_batch_that_does_not_fit_is_accumulated_to_the_same_step():
    whole = VideoNet()
    cramped = VideoNet(max_views=6)
    assert train(cramped).losses == pytest.approx(train(whole).losses)
    torch.testing.assert_close(learnt(cramped.state_dict()), learnt(whole.state_dict()))
    assert not torch.allclose(whole.head.weight, VideoNet().head.weight)
    with pytest.raises(ActbenchError, match="too little free memory"):
        train(VideoNet(max_views=1))


def test_every_norm_but_the_first_is_frozen():
    model = VideoNet()
    train(model)
    assert model.unused.running_mean.any()
    assert not model.body[1].running_mean.any()
    assert not model.body[1].bias.any()


def test_head_rate_speeds_up_the_head_alone():
    start = VideoNet()
    plain = VideoNet()
    fast = VideoNet(head_rate=3)
    train(plain, steps=1)
    train(fast, steps=1)
    torch.testing.assert_close(fast.body.state_dict(), plain.body.state_dict())
    torch.testing.assert_close(
        fast.head.weight - start.head.weight, 3 * (plain.head.weight - start.head.weight)
    )


@pytest.mark.slow
def test_a_diverged_run_is_an_error_and_never_a_row(demo, workspace):
    result = actbench("run", "mos[tiny,learning_rate=10,epochs=3]", "--split", 1)
    assert (result.returncode, "Training diverged" in result.stderr) == (1, True)
    assert not load_runs(workspace, "demo")


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "a.pt").write_bytes(b"cut")
    with pytest.raises(ActbenchError, match=r"a\.pt is damaged"):
        Checkpoints(tmp_path / "a.pt").load()


@pytest.mark.slow
@pytest.mark.long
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


def test_the_estimate_covers_the_runs_that_follow(monkeypatch):
    clock = iter([0, 10])
    monkeypatch.setattr(trainer.time, "monotonic", lambda: next(clock))
    log = Log()
    estimate = trainer._TimeEstimate(steps=62, steps_per_run=120, runs=3, reporter=log)
    estimate.count_step()
    estimate.count_step()
    monkeypatch.undo()
    assert (
        log.text == "Training will take about 10 min more,"
        " and about 50 min for the 3 that this row has left."
    )
