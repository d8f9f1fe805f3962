from dataclasses import replace

import numpy as np
import pytest

from actbench.errors import ActbenchError
from actbench.evaluation.runs import Provenance, Record, Run, Setup
from actbench.evaluation.tasks import Task
from actbench.report.comparison import compare

LABELS = (0, 0, 0, 1, 2)  # the fourth class has no test video


@pytest.fixture
def save(workspace):
    def save(name, right, split=1, seed=0, control=False, day=1, **setup):
        """`right` has a 1 for each test video that the run gets right."""
        record = Record(
            setup=replace(Setup("toy", "digest", name, 1, None, {}, {}), **setup),
            name=name,
            control=control,
            partial=False,
            generated=False,
            split=split,
            split_digest=str(split),
            seed=seed,
            provenance=Provenance(None, None, "cpu", 1, f"2026-01-0{day}", {}),
            classes=("a", "b", "c", "d"),
            training_ids=(),
            ids=tuple("vwxyz"),
            labels=LABELS,
        )
        guesses = [label if hit == "1" else 3 for label, hit in zip(LABELS, right, strict=True)]
        Run(record, np.eye(4, dtype=np.float32)[guesses]).save(workspace)

    return save


def board(comparison):
    return [(row.name, row.splits) for row in comparison.rows]


def test_seeds_are_averaged_within_a_split_and_then_splits(workspace, save):
    save("one", "11100", split=1, seed=0)
    save("one", "11111", split=1, seed=1)
    save("one", "00001", split=2)
    result = compare(workspace).as_json()
    (row,) = result["leaderboard"]
    assert row["by_split"]["1"] == pytest.approx({"top1": 0.8, "mean_class_accuracy": 2 / 3})
    assert (row["top1"], row["mean_class_accuracy"]) == pytest.approx((0.5, 0.5))
    assert (row["splits"], row["seeds"], result["test"]) == ([1, 2], [0, 1], None)
    assert "at least 2 methods" in result["notes"][0]


def test_controls_are_shown_but_tested_only_when_named(workspace, save):
    save("good", "11111")
    save("poor", "10001")
    save("luck", "11100", control=True)
    result = compare(workspace).as_json()
    assert [row["name"] for row in result["leaderboard"]] == ["good", "luck", "poor"]
    assert result["test"]["blocks"] == 3
    assert result["test"]["ranks"] == pytest.approx({"good": 3.5 / 3, "poor": 5.5 / 3})
    assert "no pair can differ" in result["notes"][-1]
    assert set(compare(workspace, names=["luck", "good"]).as_json()["test"]["ranks"]) == {
        "luck",
        "good",
    }
    task = Task(dataset="toy", methods=["good", "luck"])
    by_task = compare(workspace, task=task)
    assert (board(by_task), by_task.test) == ([("good", [1]), ("luck", [1])], None)


def test_only_shared_splits_count(workspace, save):
    save("both", "10000", split=1)
    save("both", "11111", split=2)
    save("first", "11000", split=1)
    assert board(compare(workspace)) == [("first", [1]), ("both", [1])]
    second = compare(workspace, splits=[2])
    assert board(second) == [("both", [2])]
    assert "first has 1" in second.notes[0]
    save("third", "11000", split=3)
    with pytest.raises(ActbenchError, match="share no split"):
        compare(workspace)


def test_versions_of_a_method_are_separate_rows(workspace, save):
    save("one", "11111")
    save("one", "00000", version=2)
    rows = compare(workspace, names=["one"]).rows
    assert [row.top1 for row in rows] == [1, 0]
    assert board(compare(workspace, names=[rows[1].name])) == [(rows[1].name, [1])]


def test_subsets_of_a_dataset_are_never_ranked_together(workspace, save):
    save("old", "11111", day=1, dataset_digest="subset")
    save("new", "10000", day=2)
    comparison = compare(workspace)
    assert board(comparison) == [("new", [1])]
    assert "another subset" in comparison.notes[0]


def test_what_is_missing_or_damaged_is_named(workspace, save):
    with pytest.raises(ActbenchError, match="no runs"):
        compare(workspace)
    save("mos", "11111")
    with pytest.raises(ActbenchError, match="Did you mean 'mos'"):
        compare(workspace, names=["moss"])
    save("mos", "11111", dataset="other")
    with pytest.raises(ActbenchError, match="--dataset: other, toy"):
        compare(workspace)
    next(workspace.runs.glob("toy/*/scores.npy")).write_bytes(b"")
    with pytest.raises(ActbenchError, match=r"scores\.npy is damaged"):
        compare(workspace, "toy")
