"""A metric in `compare`, `report`, tasks and the gate, as users call them."""

import io
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import actbench
from actbench import ActbenchError
from actbench.plugin import EvalSplit, Protocol
from tests.helpers import shifting, write_video

LABELS = np.array([0] * 16 + [1] * 4)  # of the test videos
# `common` is right more often, but never finds the rare class.
PREDICTIONS = {"common": [0] * 20, "fair": [0] * 11 + [1] * 9}


def import_predictions(name, predictions, **options):
    scores = np.eye(2)[predictions] * 0.6 + 0.2
    videos = [f"test{number}" for number in range(len(LABELS))]
    actbench.import_scores(scores, videos=videos, name=name, progress=False, **options)
    actbench.rename_runs(f"{name}[imported]", name)


@pytest.fixture
def unbalanced(tmp_path):
    lines = ["video,label,split,group"]
    for side, labels in (("train", [0, 1]), ("test", LABELS)):
        for number, label in enumerate(labels):
            name = f"{side}{number}"
            frames = shifting(2, shape=(16, 16), seed=len(lines))
            write_video(tmp_path / "videos" / f"{name}.avi", frames)
            lines.append(f"{name}.avi,{['often', 'rare'][label]},{side},s{len(lines)}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    actbench.prepare("lab", tmp_path / "videos", tmp_path / "labels.csv", "none", progress=False)
    for name, predictions in PREDICTIONS.items():
        import_predictions(name, predictions)


@pytest.mark.usefixtures("unbalanced")
def test_the_metric_ranks_in_every_format_in_a_task_and_in_the_report(command, tmp_path):
    assert command("compare").index("common") < command("compare").index("fair")
    found = json.loads(command("compare", "--metric", "Macro-F1", "--format", "json"))
    expected = {n: sk.f1_score(LABELS, p, average="macro") for n, p in PREDICTIONS.items()}
    assert found["ranked_by"] == "macro_f1"
    assert [row["name"] for row in found["leaderboard"]] == ["fair", "common"]
    assert {row["name"]: row["score"] for row in found["leaderboard"]} == pytest.approx(expected)
    gap = expected["fair"] - expected["common"]
    assert found["test"]["differences"]["fair"]["common"] == pytest.approx(gap)
    for output in ("table", "md", "latex"):
        text = command("compare", "--metric", "macro_f1", "--format", output)
        assert f"{100 * expected['fair']:.1f}" in text.partition("leads with")[0]
    by_run = actbench.load_results().to_dataframe().set_index("method")
    assert by_run.macro_f1.to_dict() == pytest.approx(expected)

    task = tmp_path / "task.toml"
    task.write_text('dataset = "lab"\nmethods = ["fair", "common"]\nrank_by = "macro_f1"')
    assert actbench.load_results(task=task).compare().summary.startswith("fair leads")
    assert actbench.load_results(task=task).compare(metric="top1").summary.startswith("common")
    task.write_text(task.read_text().replace("macro_f1", "macro_f2"))
    with pytest.raises(ActbenchError, match=r"rank_by: .* Did you mean 'macro_f1'"):
        actbench.run(task=task)

    command("report", "--metric", "macro_f1", "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "fair leads with" in page
    assert "F1 by class" in page


@pytest.mark.usefixtures("unbalanced")
def test_each_class_has_its_precision_recall_f1_and_count(command):
    table = actbench.load_results().by_class()
    fair = table[table.method == "fair"][["precision", "recall", "f1", "count"]]
    expected = sk.precision_recall_fscore_support(LABELS, PREDICTIONS["fair"], average=None)
    np.testing.assert_allclose(fair.T, expected)
    as_csv = pd.read_csv(io.StringIO(command("compare", "--by-class", "--format", "csv")))
    pd.testing.assert_frame_equal(as_csv, table)
    assert "rare 44.4% 100.0% 61.5% 4" in " ".join(command("compare", "--by-class").split())


@pytest.mark.usefixtures("unbalanced")
def test_the_gate_takes_the_baselines_metric_or_a_given_one(command, tmp_path):
    baseline = tmp_path / "baseline.json"
    baseline.write_text(command("compare", "--metric", "macro_f1", "--format", "json"))
    import_predictions("fair", PREDICTIONS["common"], replace=True)  # top-1 rises, and F1 falls
    results = actbench.load_results()
    assert results.regressions(baseline) == [
        "fair has gone from 71.5% to 44.4% macro F1, past its tolerance of 1.0 points."
    ]
    assert results.regressions(baseline, metric="top1") == []
    saved = json.loads(baseline.read_text())
    del saved["leaderboard"][0]["map"]
    baseline.write_text(json.dumps(saved))
    assert results.regressions(baseline, metric="mAP") == [
        "The baseline has no mAP for fair. Save it again."
    ]


@dataclass(frozen=True)
class WithOwn(Protocol):
    def split(self, dataset, number):
        return EvalSplit([dataset.splits[number]])

    def metrics(self):
        return {"hits": lambda run: run.correct.mean(), "points": lambda run: 100.0}


@pytest.mark.parametrize(
    ("metric", "has_verdicts"), [("top5", True), ("macro_f1", False), ("map", False)]
)
def test_rank_tests_give_no_verdict_where_classes_share_mistakes(demo, metric, has_verdicts):
    results = actbench.run(["hof", "length"], splits=1, progress=False)
    for test in ("nemenyi", "wilcoxon"):
        verdicts = results.compare(test, metric=metric).to_dict()["test"]["verdicts"]
        assert (verdicts is not None) == has_verdicts
    assert results.compare(metric=metric).to_dict()["test"]["verdicts"]


def test_a_protocols_plain_function_is_ranked_and_tested_as_top_1_is(demo, tmp_path):
    results = actbench.run(["hof", "length"], protocol=WithOwn, progress=False)
    own, top1 = (results.compare(metric=name).to_dict() for name in ("hits", "top1"))
    assert own["test"]["p_values"]["hof"] == pytest.approx(top1["test"]["p_values"]["hof"])
    assert own["leaderboard"][0]["interval"] == pytest.approx(top1["leaderboard"][0]["interval"])
    with pytest.raises(ActbenchError, match=r"no score for each class.*test='paired'"):
        results.compare("nemenyi", metric="hits")
    with pytest.raises(ActbenchError, match="fraction from 0 to 1"):
        results.compare(metric="points")
    results.report(tmp_path / "page.html", metric="hits")
    assert "Accuracy by class" in (tmp_path / "page.html").read_text(encoding="utf-8")
