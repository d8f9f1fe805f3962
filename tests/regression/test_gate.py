"""The gate fails when it should."""

from dataclasses import replace

import numpy as np

from actbench.experiment import model
from actbench.methods.registry import METHODS
from actbench.representations import flow
from actbench.results.baseline import load_baseline
from tests.regression import gate


def test_a_y_flow_that_repeats_x_fails_it(workspace, monkeypatch):
    to_steps = flow.to_steps
    monkeypatch.setattr(flow, "to_steps", lambda vectors: to_steps(vectors[..., [0, 0]]))
    (fault,) = gate.faults(gate.prepare_demo(workspace), ["temporal"])
    assert fault.startswith("temporal[tiny] has gone from")


def test_shuffled_labels_fail_it(demo, workspace, monkeypatch):
    assert gate.faults(demo, ["hof"]) == []
    workspace.runs.rename(workspace.root / "sound")
    honest = model.TrainingSet

    def shuffled(**fields):
        training = honest(**fields)
        return replace(training, labels=np.random.default_rng(0).permutation(training.labels))

    monkeypatch.setattr(model, "TrainingSet", shuffled)
    (fault,) = gate.faults(demo, ["hof"])
    assert "past its tolerance" in fault


def test_every_file_of_methods_is_in_it():
    methods = METHODS.all()
    for dataset in ("demo", "jhmdb"):
        names = {each.method for each in load_baseline(gate.recorded_path(dataset)).leaderboard}
        covered = {methods[name].__module__ for name in names & methods.keys()}
        assert covered == {method.__module__ for method in methods.values()}
