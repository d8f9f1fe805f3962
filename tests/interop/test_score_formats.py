"""Scores in VideoMAE's files and in NumPy's. Videos c0 to c3 have the classes 0, 1, 2 and 0."""

import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from typer.testing import CliRunner

from actbench.cli.main import app
from actbench.errors import InputError
from actbench.readers.score_columns import read_scores
from tests.helpers import Trap

CLASSES = ("jump", "sit", "wave")
IDS = {"jump/c0": 0, "sit/c [1]": 1, "wave/c2.take2": 2, "jump/c3": 0}
NAMES = ["c0", "c [1]", "c2", "c3"]
TRUE = [0, 1, 2, 0]
LOGITS = np.random.default_rng(0).normal(scale=4, size=(4, 3, 3))  # videos, views, classes
MEAN = softmax(LOGITS, axis=2).mean(axis=1)


def read(path, *mapping, videos=None):
    found = read_scores(path, CLASSES, IDS, mapping, videos)
    assert found.rows["video"].tolist() == list(IDS)
    return found.probabilities, " ".join(found.notes)


def views(order=(0, 1, 2)):
    """The lines of a model whose class `i` is the dataset's `order[i]`."""
    return [
        f"{name} {LOGITS[video, view, list(order)].tolist()} {order.index(TRUE[video])} {view} 0"
        for view in range(3)
        for video, name in enumerate(NAMES)
    ]


def write_ranks(folder, *ranks):
    folder.mkdir(exist_ok=True)
    for rank, lines in enumerate(ranks):
        (folder / f"{rank}.txt").write_text("\n".join(["50.0, 100.0", *lines, ""]))
    return folder / "0.txt"


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_videomaes_views_are_averaged_over_the_files_of_all_gpus(tmp_path, order):
    lines = views(order)
    first = write_ranks(tmp_path, lines[:7], [*lines[7:], lines[0]])
    for path in (first, tmp_path):
        scores, notes = read(path)
        np.testing.assert_allclose(scores, MEAN, rtol=1e-5)
        assert "3 views a video" in notes


@pytest.mark.parametrize(
    ("ranks", "cause"),
    [
        ([views()[:7]], "c3 have fewer than the 2 views"),
        ([views(), views()], "12 views came twice"),
        ([[*views(), views()[0][:20]]], "0.txt: line 14 is not"),
        ([["c0 [1.0, nan, 2.0] 0 0 0"]], "line 2 has a score that is not finite"),
        ([["c0 [1.0, 2.0] 0 0 0"]], "line 2 has 2 scores, for 3 classes"),
    ],
)
def test_videomaes_files_must_be_one_whole_test(tmp_path, ranks, cause):
    with pytest.raises(InputError, match=cause):
        read(write_ranks(tmp_path, *ranks))


@pytest.mark.parametrize(
    "text",
    [
        "c0\nc [1]\nc2\nc3\n",
        "video\r\n/data/c0.mp4\r\nc [1].mp4\r\nc2.take2.mp4\r\n\r\nc3.mp4",
        "jump/c0.mp4 0\nsit/c [1].mp4 1\nwave/c2.take2.mp4 2\njump/c3.mp4 0\n",
        "label,file\njump,c0\nsit,c [1]\nwave,c2\njump,c3\n",
    ],
)
def test_an_arrays_rows_are_the_listed_videos(tmp_path, text):
    (tmp_path / "list.txt").write_text(text)
    for array, expected in [
        (LOGITS[:, 0], softmax(LOGITS[:, 0], axis=1)),
        (LOGITS, MEAN),
        (MEAN.astype(np.float16), MEAN),
        (np.array([2, 0, 0, 1]), np.eye(3)[[2, 0, 0, 1]]),
    ]:
        np.save(tmp_path / "s.npy", array)
        scores, _ = read(tmp_path / "s.npy", videos=tmp_path / "list.txt")
        np.testing.assert_allclose(scores, expected, atol=1e-3)


def test_an_npz_file_may_name_its_videos_and_classes_and_its_truth_is_not_scored(tmp_path):
    np.savez_compressed(
        tmp_path / "s.npz",
        labels=np.array(CLASSES)[TRUE],
        names=np.array(NAMES, dtype=bytes),
        probs=MEAN[:, ::-1],
        classes=CLASSES[::-1],
        features=np.zeros((4, 16)),
    )
    scores, notes = read(tmp_path / "s.npz")
    np.testing.assert_allclose(scores, MEAN, rtol=1e-5)
    assert "Unused arrays: 'features'" in notes
    assert "the true classes in 'labels'" in notes


def test_two_arrays_of_scores_are_asked_about(tmp_path):
    np.savez(tmp_path / "s.npz", videos=NAMES, rgb=MEAN, flow=MEAN[:, [1, 2, 0]])
    with pytest.raises(InputError, match=r"{'rgb': 'scores'}"):
        read(tmp_path / "s.npz")
    for option in ("rgb=scores", "flow=ignore"):
        np.testing.assert_allclose(read(tmp_path / "s.npz", option)[0], MEAN, rtol=1e-5)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (MEAN.T, r"\(3, 4\), but 4 videos are listed, and there are 3 classes"),
        (MEAN[:3], r"\(3, 3\), but 4 videos"),
        (np.array(1.0), r"\(\), but 4 videos"),
        (MEAN * np.nan, "row 1 of 'scores' has a score that is not finite"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(tmp_path, array, cause):
    np.save(tmp_path / "s.npy", array)
    (tmp_path / "list.txt").write_text("\n".join(NAMES))
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "s.npy", videos=tmp_path / "list.txt")
    with pytest.raises(InputError, match="with `videos`"):
        read(tmp_path / "s.npy")


def test_objects_are_never_unpickled_and_a_cut_file_is_named(tmp_path):
    trap = np.array([Trap(tmp_path / "sprung")], dtype=object)
    np.save(tmp_path / "trap.npy", trap)
    np.savez(tmp_path / "trap.npz", videos=NAMES, scores=MEAN, more=trap)
    np.save(tmp_path / "cut.npy", MEAN)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-8])
    (tmp_path / "cut.npz").write_bytes((tmp_path / "trap.npz").read_bytes()[:-30])
    for name in ("trap.npy", "trap.npz", "cut.npy", "cut.npz"):
        with pytest.raises(InputError, match=f"{name}.* damaged.* never opened"):
            read(tmp_path / name)
    assert read(tmp_path / "trap.npz", "more=ignore")[0].shape == (4, 3)
    (tmp_path / "s.pkl").write_bytes(pickle.dumps(trap))
    with pytest.raises(InputError, match="pickle, which is never opened"):
        read(tmp_path / "s.pkl")
    assert not (tmp_path / "sprung").exists()


def test_a_workbook_and_json_records_read_as_a_csv_does(tmp_path):
    pd.DataFrame(MEAN, NAMES, CLASSES).to_excel(tmp_path / "s.xlsx")
    records = [{"path": name, "probs": row.tolist()} for name, row in zip(NAMES, MEAN, strict=True)]
    (tmp_path / "s.json").write_text(json.dumps(records))
    for name in ("s.xlsx", "s.json"):
        np.testing.assert_allclose(read(tmp_path / name)[0], MEAN, rtol=1e-5)


def test_a_million_scores_stay_an_array(tmp_path):
    logits = np.random.default_rng(0).normal(size=(2500, 400)).astype(np.float32)
    np.save(tmp_path / "s.npy", logits)
    labels = {f"v{row}": row % 400 for row in range(len(logits))}
    classes = [f"c{label}" for label in range(400)]
    tracemalloc.start()
    try:
        found = read_scores(tmp_path / "s.npy", classes, labels, videos=list(labels))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(found.probabilities, softmax(logits, axis=1), rtol=1e-4)
    assert peak < 20 * logits.size  # a Python float alone has 24 bytes


def test_the_command_takes_both_and_names_videomaes_run_after_its_folder(demo, tmp_path):
    tested = [demo.videos[video_id] for video_id in demo.splits[1].test]
    logits = 5 * np.eye(8)[[video.label or 7 for video in tested]]
    lines = [f"{v.id} {row.tolist()} {v.label} 0 0" for v, row in zip(tested, logits, strict=True)]
    np.save(tmp_path / "net.npy", logits)
    (tmp_path / "list.txt").write_text("\n".join(str(video.path) for video in tested))
    for name, arguments in {
        "vit_b": [write_ranks(tmp_path / "vit_b", lines)],
        "net": [tmp_path / "net.npy", "--videos", tmp_path / "list.txt"],
    }.items():
        result = CliRunner().invoke(app, ["import", "scores", *map(str, arguments)])
        assert f"{name}[imported]" in result.output
        assert "top-1 87.5%" in result.output
