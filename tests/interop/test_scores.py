import numpy as np
import pandas as pd
import pytest

from actbench import ActbenchError
from actbench.api.interop import import_scores
from actbench.runs.store import load_runs
from tests.helpers import Log, actbench, compared, run_methods


def guesses(demo, split=1):
    """Right, but for the first class, which is taken for the last."""
    videos = map(demo.videos.__getitem__, demo.splits[split].test[::-1])
    return [(video, video.label or 7) for video in videos]


def predictions(demo):
    return ["video,prediction"] + [f"{v.id},{demo.classes[guess]}" for v, guess in guesses(demo)]


@pytest.fixture
def take(demo, tmp_path):
    def take(lines, split=None, replace=False):
        (path := tmp_path / "s.csv").write_text("\n".join(lines))
        return import_scores(path, "i3d", demo, split=split, replace=replace, progress=False)

    return take


@pytest.mark.slow
def test_imported_scores_are_ranked_and_tested_with_the_others(demo, workspace, tmp_path):
    lines = [f"{k},{v.path},{demo.classes[g]}" for k in (1, 2, 3) for v, g in guesses(demo, k)]
    (path := tmp_path / ".my net.csv").write_text("\n".join(["Split,Video,Prediction", *lines]))
    result = actbench("import", "scores", path, "--pretraining", "Kinetics")
    assert result.stdout.count("top-1 87.5%") == 3, result.stderr
    run_methods(demo, "length", splits=None)
    comparison = compared(workspace, names=[".my net", "length"])
    assert (comparison.tested[0], comparison.test.better[0, 1]) == (".my net[imported]", True)
    assert "no model" in actbench("predict", ".my net", demo.videos["fall/scene00"].path).stderr


@pytest.mark.parametrize("kind", ["logits", "percent", "numbered", "from 1", "windows"])
def test_every_form_gives_the_same_guesses(demo, take, kind):
    def row(guess, high, low):
        return ";".join(high if label == guess else low for label in range(8))

    header, line = {
        "logits": (
            "id;label;" + ";".join(demo.classes),
            lambda v, g: f"{v.id};x;{row(g, '2,5', '-900')}",
        ),
        "percent": (
            "video;" + ";".join(demo.classes).upper(),
            lambda v, g: f"{v.id};{row(g, '93%', '1%')}",
        ),
        "numbered": ("video;0;1;2;3;4;5;6;7", lambda v, g: f"{v.id}.avi;{row(g, '1', '0')}"),
        "from 1": ("Results\n\nvideo;y_pred", lambda v, g: f"{v.id};{g + 1}"),
        "windows": (
            "video\tpred",
            lambda v, g: "C:\\d\\" + v.id.upper().replace("/", "\\") + f".mp4\t{demo.classes[g]}",
        ),
    }[kind]
    (run,) = take([header, *(line(video, guess) for video, guess in guesses(demo))])
    assert run.predictions.tolist() == [label or 7 for label in run.labels]
    np.testing.assert_allclose(run.scores.sum(axis=1), 1, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda lines: lines[:-1], "lacks 1 test video: approach/scene00"),
        (lambda lines: [*lines, "fall/nobody,fall"], "unknown to the dataset: 'fall/nobody'"),
        (lambda lines: [*lines, "fall/scene01,fall"], "does not test on: fall/scene01"),
        (lambda lines: [*lines, lines[1]], "on lines 2 and 34"),
        (lambda lines: [*lines, "scene00,fall"], "scene00 fits"),
        (lambda lines: [*lines[:-1], "approach/scene00,fly"], "line 33 has the class 'fly'"),
        (lambda lines: [lines[0], "fall/scene00,3"], "does not show where they start"),
        (lambda lines: ["video,fall,rise", "fall/scene00,1,0"], "no column for approach"),
        (lambda lines: lines[1:], "no header row"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_saved(demo, workspace, take, change, cause):
    with pytest.raises(ActbenchError, match=cause):
        take(change(predictions(demo)))
    assert not load_runs(workspace, "demo")


def test_other_scores_replace_the_first_only_when_asked(demo, workspace, take):
    take(lines := predictions(demo))
    take(lines)
    better = [*lines[:-1], "approach/scene00,approach"]
    with pytest.raises(ActbenchError, match="replace=True"):
        take(better)
    take(better, replace=True)
    assert [run.correct.sum() for run in load_runs(workspace, "demo")] == [29]


def test_an_array_a_list_and_a_dataframe_are_taken_as_they_are(demo):
    ids = [video.id for video, _ in guesses(demo)]
    guessed = [guess for _, guess in guesses(demo)]
    logits = 5 * np.eye(8)[guessed]
    names = [demo.classes[guess] for guess in guessed]
    for number, (scores, videos) in enumerate(
        [
            (logits, ids),
            (logits[:, None].tolist(), [demo.videos[video_id].path for video_id in ids]),
            (pd.Series(names, dtype=object), pd.Series(ids)),
            (pd.DataFrame(logits, ids, demo.classes).iloc[:, ::-1], None),
            (pd.DataFrame({"video": ids, "prediction": names}), None),
        ]
    ):
        (run,) = import_scores(scores, f"net{number}", videos=videos, seed=3, progress=False)
        assert (run.name, run.record.seed) == (f"net{number}[imported]", 3)
        assert run.predictions.tolist() == [label or 7 for label in run.labels]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": None}, "Give `name`"),
        ({"videos": None}, "does not name its videos"),
        ({"videos": ["fall/scene00"]}, r"\(32, 8\), but 1 videos"),
        ({"scores": [[1.0], [1.0, 2.0]]}, "cannot be made an array"),
        ({"seed": -1}, "must be from 0"),
        ({"seconds": float("nan")}, "`seconds` must be from 0"),
        ({"split": 2}, "for split 2 of demo. It lacks"),
    ],
)
def test_a_wrong_argument_is_named(demo, arguments, cause):
    right = {"scores": np.ones((32, 8)), "name": "net", "videos": demo.splits[1].test}
    with pytest.raises(ActbenchError, match=cause):
        import_scores(**(right | arguments))


def test_splits_may_count_from_0_and_one_can_be_chosen(demo, tmp_path):
    lines = [f"fold {k - 1},{v.id},{demo.classes[g]}" for k in (1, 2) for v, g in guesses(demo, k)]
    path = tmp_path / "s.csv"
    path.write_text("\n".join(["fold,video,pred", "train,elsewhere,fall", *lines]))
    with pytest.raises(ActbenchError, match=r"{'train': 'ignore'}"):
        import_scores(path)
    (run,) = import_scores(path, split=2, mapping={"train": "ignore"}, progress=(log := Log()))
    assert (run.record.split, run.correct.sum()) == (2, 28)
    assert "32 lines of other splits" in log.text
    assert "line 2 (train elsewhere fall)" in log.text
