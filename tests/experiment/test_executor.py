import numpy as np
import pytest

import actbench
from actbench import ActbenchError
from actbench.methods.controls import Length
from actbench.plugin import EvalSplit, Method, Protocol, Split
from tests.helpers import contents, run_methods


class Spy(Method):
    """Scores each clip with its place in the order given, and a fingerprint of its flow."""

    name, version = "spy", 1

    @classmethod
    def inputs(cls, parameters, flow):
        return {"flow": flow}

    def fit(self, training):
        self.count = training.class_count

    def state(self):
        return {}

    def restore(self, state, class_count):
        self.count = class_count

    def predict(self, clips):
        assert set(vars(clips[0])) == {"aspect", "frames", "read"}
        scores = np.zeros((len(clips), self.count))
        scores[:, 0] = np.arange(len(clips)) / 100
        scores[:, 1] = [np.abs(clip.read("flow", 0, 1)).sum() / 2**24 for clip in clips]
        scores[:, 2] = 1 - scores.sum(axis=1)
        return scores


def test_test_videos_arrive_shuffled_and_scores_are_saved_by_id(demo):
    run_methods(demo, Spy)
    (saved,) = actbench.load_results().runs
    videos = [demo.videos[video_id] for video_id in saved.record.ids]
    assert saved.record.ids == demo.splits[1].test
    assert list(saved.record.labels) == [video.label for video in videos]
    assert saved.scores[:, 1].tolist() == [np.abs(v.flow(0, 1)).sum() / 2**19 for v in videos]
    assert abs(np.corrcoef(saved.scores[:, 0], saved.record.labels)[0, 1]) < 0.5


def test_a_failure_is_never_saved(demo):
    class Broken(Spy):
        def predict(self, clips):
            return super().predict(clips) * np.nan

    with pytest.raises(ActbenchError, match="finite"):
        run_methods(demo, Broken)
    assert actbench.list_runs().empty


def test_a_repeat_is_free_but_a_new_seed_or_version_is_not(demo, workspace, monkeypatch):
    assert len(run_methods(demo, "length", splits=None)) == 3
    before = contents(workspace.runs)
    with monkeypatch.context() as patch:
        patch.setattr(Length, "fit", None)
        run_methods(demo, "length", splits=None)
    assert contents(workspace.runs) == before
    run_methods(demo, "length", seed=1)
    monkeypatch.setattr(Length, "version", 2)
    run_methods(demo, "length")
    assert actbench.list_runs().runs.sum() == 5


@pytest.mark.slow
def test_a_run_builds_what_it_needs_and_records_how_it_was_made(demo, workspace):
    settings = {"epochs": "1", "threshold": "130"}
    runs = run_methods(demo, "mos", "majority", recipe="tiny", settings=settings, flow="fast")
    mos, majority = (run.record for run in runs)
    assert (mos.name, majority.name) == ("mos[tiny,flow=fast,epochs=1,threshold=130]", "majority")
    assert (workspace.cache / mos.config.inputs["flow"]).is_dir()
    assert (mos.split_digest, mos.training_ids) == (demo.splits[1].digest, demo.splits[1].train)
    assert (mos.provenance.device, mos.provenance.pretraining) == ("cpu", None)
    assert {"actbench", "torch", "python"} <= mos.provenance.packages.keys()


def test_an_absent_or_empty_split_is_named(demo):
    class Lopsided(Protocol):
        def split(self, dataset, number):
            return EvalSplit([Split(dataset.splits[number].train, ())])

    with pytest.raises(ActbenchError, match="no split 4"):
        run_methods(demo, "majority", splits=4)
    with pytest.raises(ActbenchError, match="64 training and 0 test"):
        run_methods(demo, "majority", protocol=Lopsided())
