"""A dataset that grows, or moves, keeps its folds."""

import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import actbench
from actbench import ActbenchError
from actbench.cache.builder import bad_videos_error, build
from actbench.cache.store import Cache
from actbench.datasets.folds import fold_numbers, make_folds
from actbench.representations.frames import Jpegs
from tests.datasets.test_folds import video
from tests.helpers import Log, class_folders, prepare_from, shifting, write_video


@given(st.lists(st.integers(0, 3), min_size=3), st.lists(st.integers(0, 3)))
def test_added_videos_move_no_other_and_are_dealt_evenly(old, new):
    videos = [video(f"{label}/{n}", label) for n, label in enumerate(old + new)]
    earlier = fold_numbers(make_folds(videos[: len(old)]))
    folds = make_folds(videos, earlier=earlier)
    assert fold_numbers(folds).items() >= earlier.items()
    for label in set(old + new):
        counts = [sum(i.startswith(f"{label}/") for i in fold.test) for fold in folds]
        assert max(counts) - min(counts) <= 1


def test_groups_that_are_joined_move_as_little_as_they_can():
    videos = [video(n, 0, group) for n, group in enumerate("aaaabcd", 1)]
    earlier = {"1": 2, "2": 2, "3": 2, "4": 0, "5": 0, "6": 1}
    assert fold_numbers(make_folds(videos, earlier=earlier)) == {**earlier, "4": 2, "7": 0}
    emptied = make_folds(videos, earlier=dict.fromkeys("1234567", 0))
    assert emptied == make_folds(videos)


@pytest.mark.slow
def test_prepare_keeps_folds_says_what_changed_and_saves_them(tmp_path, workspace):
    folder = class_folders(tmp_path / "videos", classes=("=down", "right"), each=6)
    first = fold_numbers(prepare_from(workspace, folder, flow="none").splits)
    for number in range(5):
        write_video(folder / f"right/a{number}.avi", shifting(4, seed=900 + number))
    (folder / "right/0.avi").rename(folder / "=down/9.avi")
    (folder / "right/bad.avi").write_text("This stops the first try.")
    with pytest.raises(ActbenchError, match=r"bad\.avi"):
        prepare_from(workspace)
    (folder / "right/bad.avi").unlink()
    first["=down/9"] = first.pop("right/0")
    assert fold_numbers(prepare_from(workspace).splits).items() >= first.items()

    write_video(folder / "right/b.avi", shifting(4, seed=999))
    (folder / "right/1.avi").rename(folder / "=down/8.avi")
    saved = tmp_path / "folds.csv"
    grown = prepare_from(workspace, save_labels=saved, log=(log := Log()))
    assert "1 video added (right/b); 1 video relabelled (=down/8)" in log.text
    assert "keeps its fold" in log.text
    assert "'=down/8.avi,'=down," in saved.read_text()
    assert (
        prepare_from(workspace, folder, name="again", labels=saved, flow="none").digest
        == grown.digest
    )
    with pytest.raises(ActbenchError, match="exists"):
        prepare_from(workspace, save_labels=saved)


@pytest.mark.slow
def test_saved_labels_hold_segments_and_a_split(tmp_path, workspace):
    folder = class_folders(tmp_path / "videos", each=1, frames=20)
    labels = tmp_path / "labels.csv"
    labels.write_text(
        "video,label,start,end,split\ndown/0.avi,a,0:00.125,0.5,train\nright/0.avi,b,,,test\n"
    )
    saved = tmp_path / "saved.csv"
    first = prepare_from(workspace, folder, labels=labels, flow="none", save_labels=saved)
    assert (
        prepare_from(workspace, folder, name="again", labels=saved, flow="none").digest
        == first.digest
    )


@pytest.mark.slow
def test_a_moved_folder_gets_one_message_whose_remedy_works(tmp_path, workspace):
    folder = class_folders(tmp_path / "old")
    rows = [f"{name}/{n}.avi,{name}" for name in ("down", "right") for n in range(3)]
    (folder / "labels.csv").write_text("\n".join(["video,label", *rows]))
    before = prepare_from(workspace, folder, labels=folder / "labels.csv", flow="none")
    shutil.move(folder, tmp_path / "new")
    remedy = "`actbench.prepare('mine', source='DIR')`"
    [fault] = actbench.verify().faults
    assert remedy in fault.text
    with pytest.raises(ActbenchError, match=re.escape(remedy)):
        prepare_from(workspace)
    bad = build(Cache(workspace), [Jpegs()], before.videos, Log())
    [line] = str(bad_videos_error(bad, 6, "")).splitlines()
    assert f"no longer in {folder}." in line
    assert prepare_from(workspace, tmp_path / "new", log=(log := Log())).digest == before.digest
    assert "Computing" not in log.text
