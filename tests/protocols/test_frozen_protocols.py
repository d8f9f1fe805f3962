"""few-shot, base-to-novel, episodes and retrieval, on seeded draws."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import actbench
from actbench import ActbenchError
from actbench.datasets.dataset import Dataset
from actbench.experiment.model import make_clip
from actbench.protocols.registry import get_protocol
from tests.benchmarks.episodes import coverage
from tests.protocols.speeds import ByName, Nearest


def run(methods, protocol, **options):
    return actbench.run(methods, protocol=protocol, progress=False, **options)


def test_few_shot_draws_k_a_class_from_training_and_a_larger_k_adds_to_them(demo):
    def drawn(protocol, number):
        (fold,) = get_protocol(protocol).split(demo, number).folds
        return fold

    fold = drawn("few-shot[k=2]", 4)
    assert Counter(demo.videos[each].label for each in fold.train) == dict.fromkeys(range(8), 2)
    assert set(fold.train) < set(drawn("few-shot[k=3]", 4).train) < set(demo.splits[2].train)
    assert fold.test == demo.splits[2].test
    assert fold != drawn("few-shot[k=2]", 5)
    assert fold != drawn("few-shot[k=2,seed=1]", 4)
    assert "8 of 8 classes have fewer than 16" in get_protocol("few-shot").notes(demo)[0]
    frame = run("majority", "few-shot[k=2]").to_dataframe()
    assert frame.split.tolist() == list(range(1, 10))
    assert set(frame.protocol) == {"few-shot[k=2]"}


def test_base_to_novel_trains_on_base_classes_and_tests_each_half_apart(demo):
    results = run([Nearest, ByName], "base-to-novel[k=4,draws=1]", splits=1)
    trained, by_name = results.runs
    base = trained.record.classes[:4]
    assert {each.partition("/")[0] for each in trained.record.training_ids} == set(base)
    for each in (trained, by_name):
        np.testing.assert_array_equal(each.predictions < 4, each.labels < 4)
        np.testing.assert_allclose(each.scores.sum(axis=1), 1, rtol=1e-6)
    rows = {row["method"]: row["metrics"] for row in results.compare().to_dict()["leaderboard"]}
    assert rows["by-name"] == {"base": 0.25, "novel": 0.25, "harmonic mean": 0.25}
    on_base = rows["nearest"]["base"]
    assert on_base > 0.5
    assert rows["nearest"]["novel"] == 0.25
    assert rows["nearest"]["harmonic mean"] == pytest.approx(2 / (1 / on_base + 4))


def test_no_support_shares_a_querys_source_except_in_the_marked_variant(demo):
    def shared_sources(protocol):
        count = 0
        for fold in get_protocol(protocol).split(demo, 1).folds:
            labels = Counter(demo.videos[each].label for each in fold.train)
            assert labels == {demo.videos[each].label: 2 for each in fold.test}
            assert len(labels) == 3
            assert set(fold.train).isdisjoint(fold.test)
            sources = {demo.videos[each].group for each in fold.test}
            count += any(demo.videos[each].group in sources for each in fold.train)
        return count

    assert shared_sources("episodes[ways=3,shots=2,count=200]") == 0
    assert shared_sources("episodes[ways=3,shots=2,count=200,grouped=false]") > 50
    marked = run("majority", "episodes[count=2,grouped=false]").compare()
    assert "supports share sources" in marked.leaderboard.title


def test_an_episode_chooses_among_its_own_classes_and_runs_can_be_fused(demo):
    protocol = "episodes[ways=3,count=40]"
    results = run([Nearest, ByName, "nearest+by-name"], protocol)
    nearest, by_name, fused = results.runs
    allowed = np.zeros((40, 8), bool)
    np.put_along_axis(allowed, nearest.labels.reshape(40, 3), True, axis=1)
    for each in results.runs:
        np.testing.assert_array_equal(each.scores > 0, allowed.repeat(3, axis=0))
    assert by_name.correct.mean() == 1 / 3
    assert nearest.correct.mean() > 0.5
    np.testing.assert_allclose(fused.scores, (nearest.scores + by_name.scores) / 2, atol=1e-6)
    assert results.compare().to_dict()["test"]["blocks"] == 12


@pytest.mark.parametrize(
    ("protocol", "cause"),
    [
        ("episodes[ways=9]", "needs 9 classes"),
        ("episodes[shots=12]", "and demo has 0"),
        ("episodes[ways=8,shots=11]", "too few source groups"),
        ("episodes[way=2]", "Did you mean 'ways'"),
        ("few-shot[k=0]", "greater than or equal to 1"),
        ("retrieval", "majority does not"),
    ],
)
def test_what_cannot_run_is_named(demo, protocol, cause):
    with pytest.raises(ActbenchError, match=cause):
        run("majority", protocol)


def test_a_class_that_is_too_small_for_episodes_is_named(demo, workspace):
    videos = tuple(v for v in demo.manifest.videos if v.label > 0 or v.group == "scene00")
    uneven = Dataset(workspace, replace(demo.manifest, videos=videos))
    protocol = get_protocol("episodes[count=3]")
    assert demo.classes[0] in protocol.notes(uneven)[0]
    assert tuple(protocol.split(uneven, 1).classes) == demo.classes[1:]


@pytest.mark.slow
def test_the_interval_of_episodes_holds_the_score_on_other_videos():
    covered, by_queries_alone = coverage(shots=1, trials=60, count=600)
    assert covered >= 0.88
    assert by_queries_alone < covered


def test_recall_at_k_is_that_of_the_nearest_training_videos(demo):
    frame = run([Nearest, "nearest+2*nearest"], "retrieval", splits=1).to_dataframe()
    split = demo.splits[1]

    def embedded(ids):
        videos = [demo.videos[each] for each in ids]
        clips = [make_clip(demo.cache, v.sha256, v.frames, {"flow": demo.flow}) for v in videos]
        features = Nearest(None, None).embed(clips)
        units = features / np.linalg.norm(features, axis=1, keepdims=True)
        return units, np.array([video.label for video in videos])

    examples, labels = embedded(split.train)
    queries, truths = embedded(split.test)
    hits = labels[np.argsort(-queries @ examples.T, axis=1)] == truths[:, None]
    for k in (1, 5, 10, 20, 50):
        assert frame[f"R@{k}"][0] == hits[:, :k].any(axis=1).mean()
    assert frame["R@1"][0] < frame["R@5"][0]
    assert np.isnan(frame["R@5"][1])
