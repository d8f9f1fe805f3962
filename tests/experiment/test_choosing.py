"""Several values for a setting give one row, and each split chooses on its own training videos."""

import json
import os
import time
import zlib
from dataclasses import dataclass

import numpy as np
import pytest

import actbench
from actbench import ActbenchError
from actbench.errors import DivergedError
from actbench.plugin import Method
from tests.helpers import Log, class_folders


@dataclass(frozen=True)
class Settings:
    salt: int = 0
    skill: float = 0.0
    seconds: float = 0.0


def speeds(clips):
    return np.array([clip.read("flow", 0, 1).mean(axis=(0, 1, 2)) for clip in clips])


class Guess(Method):
    """Labels a clip by a hash of its flow, or with some skill by its nearest training clip."""

    parameter_class = Settings

    @classmethod
    def inputs(cls, parameters, flow):
        return {"flow": flow}

    def fit(self, training):
        time.sleep(self.parameters.seconds)
        state = {"speeds": speeds(training.clips), "labels": training.labels}
        self.restore(state, training.class_count)

    def predict(self, clips):
        found = speeds(clips)
        gaps = np.linalg.norm(found[:, None] - self.learnt["speeds"], axis=2)
        labels = self.learnt["labels"][gaps.argmin(axis=1)]
        for row, speed in enumerate(found):
            random = np.random.default_rng([zlib.crc32(speed.tobytes()), self.parameters.salt])
            if random.random() >= self.parameters.skill:
                labels[row] = random.integers(self.class_count)
        return np.eye(self.class_count)[labels]

    def state(self):
        return self.learnt

    def restore(self, state, class_count):
        self.learnt, self.class_count = state, class_count


def run(methods, **options):
    return actbench.run(methods, **{"progress": False, **options})


@pytest.mark.slow
def test_the_best_of_40_settings_with_no_skill_scores_at_chance(demo):
    salts = range(40)
    by_hand = [run(Guess, settings={"salt": salt}).to_dataframe().top1 for salt in salts]
    inside = run(Guess, settings={"salt": salts}).to_dataframe()
    assert inside.method.nunique() == 1
    chance, clips = 1 / len(demo.classes), len(demo.videos)
    two_errors = 2 * np.sqrt(chance * (1 - chance) / clips)
    assert inside.top1.mean() == pytest.approx(chance, abs=two_errors)
    assert np.max(by_hand, axis=0).mean() > chance + two_errors  # as a choice on test videos gives


def test_a_choice_reads_no_test_video_and_keeps_source_groups_apart(demo, tmp_path):
    log = tmp_path / "fits.jsonl"

    class Spy(Guess):
        def predict(self, clips):
            sides = [self.learnt["speeds"].tolist(), speeds(clips).tolist()]
            with log.open("a") as file:
                print(json.dumps(sides), file=file)
            return super().predict(clips)

    run(Spy, splits=2, settings={"salt": [1, 2]})
    by_speed = {
        tuple(32 * video.flow(0, 1).astype(float).mean(axis=(0, 1, 2))): video
        for video in demo.videos.values()
    }
    known = np.array(list(by_speed))

    def videos(side):
        nearest = np.abs(known - np.array(side)[:, None]).sum(axis=2).argmin(axis=1)
        return [by_speed[tuple(known[index])] for index in nearest]

    *trials, final = [list(map(videos, json.loads(line))) for line in log.read_text().splitlines()]
    assert [{video.id for video in side} for side in final] == [
        set(demo.splits[2].train),
        set(demo.splits[2].test),
    ]
    assert len(trials) == 2 * 3
    for trained, scored in trials:
        assert {video.id for video in trained + scored} == set(demo.splits[2].train)
        assert {video.group for video in trained}.isdisjoint(video.group for video in scored)


def test_the_row_has_the_chosen_settings_scores_and_predicts_with_it(demo):
    (plain,) = run(Guess, splits=1, settings={"skill": 1}).runs
    (chosen,) = run("guess[skill=0,1,0.1]", splits=1).runs
    np.testing.assert_array_equal(chosen.scores, plain.scores)
    assert chosen.name == "guess[skill=0.0,1.0,0.1]"
    paths = [demo.videos[video_id].path for video_id in chosen.record.ids[:3]]
    found = actbench.predict(chosen.name, paths, progress=False)
    assert [each.label for each in found] == [demo.classes[n] for n in plain.predictions[:3]]


def test_each_part_of_a_fusion_chooses_and_is_reused(demo):
    (part,) = run(Guess, splits=1, settings={"skill": [0, 1]}).runs
    log = Log()
    (fused,) = run("guess+majority", splits=1, settings={"skill": [0, 1]}, progress=log).runs
    assert fused.name == "guess[skill=0.0,1.0]+majority"
    assert "Running guess" not in log.text
    np.testing.assert_array_equal(fused.predictions, part.predictions)
    video = demo.videos[fused.record.ids[0]]
    (found,) = actbench.predict(fused.name, video.path, progress=False)
    assert found.label == demo.classes[part.predictions[0]]


@pytest.mark.parametrize(
    "protocol",
    [
        "few-shot[k=4]",
        "base-to-novel[k=4]",
        "episodes[ways=3,shots=4,count=4]",
        "pairs[folds=3]",
    ],
)
def test_every_protocol_gives_one_row(demo, protocol):
    results = run(Guess, protocol=protocol, splits=1, settings={"skill": [0, 1]})
    assert results.to_dataframe().method.tolist() == ["guess[skill=0.0,1.0]"]
    assert "guess[skill=0.0,1.0]" in str(results.compare())


def test_one_video_a_class_cannot_choose(demo):
    with pytest.raises(ActbenchError, match="do not have a class from two source groups"):
        run(Guess, protocol="few-shot[k=1]", settings={"skill": [0, 1]})


@pytest.mark.slow
def test_a_stopped_command_does_not_repeat_its_long_trials(tmp_path, workspace):
    actbench.prepare("mine", class_folders(tmp_path / "videos", each=9), flow="dis", progress=False)
    log = tmp_path / "fits"

    class Stops(Guess):
        def fit(self, training):
            with log.open("a") as file:
                file.write(".")
            if os.path.getsize(log) == 3:  # noqa: PTH202
                raise KeyboardInterrupt
            super().fit(training)

    with pytest.raises(KeyboardInterrupt):
        run(Stops, splits=1, settings={"seconds": [1.01, 0]})
    run(Stops, splits=1, settings={"seconds": [1.01, 0]})
    assert len(log.read_text()) == 3 + (2 * 3 - 1) + 1
    assert not list(workspace.checkpoints.glob("*/*"))


def test_every_output_says_what_each_split_chose_and_has_no_mark(demo, command):
    run(Guess, protocol="validation", splits=1, settings={"skill": [0, 1]})
    run(Guess, settings={"skill": 0})
    lines = command("run", "guess+majority", "guess", "--set", "skill=0,1").splitlines()
    assert [line.partition(", with ")[2] for line in lines] == [
        *["skill=1.0 for guess"] * 3,
        *["skill=1.0"] * 3,
    ]
    name = "guess[skill=0.0,1.0]"
    results = actbench.load_results(methods=name, protocol="official")
    assert results.to_dataframe().chosen.tolist() == ["skill=1.0"] * 3
    (row,) = results.compare().to_dict()["leaderboard"]
    assert not row["picked_on_test"]
    assert [choice["split"] for choice in row["choices"]] == [1, 2, 3]
    assert all(c["scores"]["skill=1.0"] > c["scores"]["skill=0.0"] for c in row["choices"])
    assert command("compare", name, "--format", "md").count("| skill=1.0 ") == 3


def test_a_candidate_that_diverges_is_out(demo):
    class Unstable(Guess):
        def fit(self, training):
            if self.parameters.salt:
                raise DivergedError("It diverged.")
            super().fit(training)

    results = run(Unstable, splits=1, settings={"salt": [1, 0]})
    (choice,) = results.compare().to_dict()["leaderboard"][0]["choices"]
    assert (choice["chosen"], choice["scores"]["salt=1"]) == ("salt=0", None)
    with pytest.raises(ActbenchError, match="It diverged"):
        run(Unstable, splits=1, settings={"salt": [1, 2]})
