import subprocess
import sys

import numpy as np
import pytest
import torch

from actbench import ActbenchError, predict
from actbench._utils.progress import Reporter
from actbench.errors import DivergedError
from actbench.experiment.variants import make_entries
from actbench.nn import trainer
from actbench.nn.recipe import Recipe
from actbench.nn.trainer import Checkpoints, Trainer, make_scheduler
from actbench.runs.store import load_runs
from tests.helpers import ROOT, Log, actbench, run_methods, wait_until
from tests.nn.small_training import VideoNet, batches, learnt, train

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


def test_test_views_that_do_not_fit_are_scored_in_parts():
    views = next(batches(0))[0].flatten(0, 1)
    wanted = VideoNet().predict_proba(views)
    np.testing.assert_allclose(VideoNet(max_views=3).predict_proba(views), wanted, rtol=1e-5)


@pytest.mark.slow
def test_a_saved_model_that_runs_out_of_memory_predicts_or_gives_a_remedy(demo, monkeypatch):
    run_methods(demo, "c3d[tiny,epochs=1,precision=float32]")
    video = demo.videos["fall/scene00"].path
    (wanted,) = predict("c3d", video, device="cpu", progress=False)
    forward = torch.nn.Linear.forward

    def cramped(layer, features):
        if len(features) > room:
            raise torch.OutOfMemoryError
        return forward(layer, features)

    monkeypatch.setattr(torch.nn.Linear, "forward", cramped)
    room = 1
    (found,) = predict("c3d", video, device="cpu", progress=False)
    assert found.scores == pytest.approx(wanted.scores, abs=1e-4)
    room = 0
    with pytest.raises(ActbenchError, match="too little free memory"):
        predict("c3d", video, device="cpu", progress=False)


@pytest.mark.parametrize("bad_step", [2, 4])
def test_a_loss_that_is_read_late_still_stops_training_and_resuming(
    bad_step, tmp_path, monkeypatch
):
    monkeypatch.setattr(trainer, "MIN_INTERVAL_S", 0)
    monkeypatch.setattr(trainer, "WORK_PER_SAVE", 0)

    def spoiled(first_step):
        for step, (views, labels) in enumerate(batches(first_step), start=first_step + 1):
            yield (views * torch.nan if step == bad_step else views), labels

    for _ in range(2):
        fit = Trainer(VideoNet(), steps=4, class_count=3, seed=0).fit
        with pytest.raises(DivergedError, match=f"at step {bad_step} the loss is nan"):
            fit(spoiled, Checkpoints(tmp_path / "a.pt"), Reporter())


@pytest.mark.parametrize("deterministic", [False, True])
def test_cudnn_times_its_algorithms_only_in_training_and_if_allowed(deterministic, monkeypatch):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "deterministic", deterministic)
    model, seen = VideoNet(), set()
    model.register_forward_hook(lambda *_: seen.add(cudnn.benchmark))
    train(model)
    assert seen == {not deterministic}
    assert (cudnn.benchmark, cudnn.deterministic) == (False, deterministic)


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
