import json
import os
import shutil

import pytest

import actbench
from actbench import ActbenchError
from actbench.datasets.manifest import find_manifest, open_manifest
from actbench.datasets.staleness import check_current
from actbench.workspace import Workspace
from tests.helpers import class_folders, prepare_from, shifting, write_video

LABELS = """video,label,group,split
down/0.avi,down,ann,train
down/1.avi,down,bob,test
right/0.avi,right,ann,train
right/1.avi,right,bob,test
"""


@pytest.fixture(scope="module")
def _prepared(tmp_path_factory):
    root = tmp_path_factory.mktemp("current")
    (root / "labels.csv").write_text(LABELS)
    videos = class_folders(root / "videos")
    prepare_from(Workspace(root), videos, labels=root / "labels.csv", flow="none")
    return root


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def moved(request, _prepared, workspace):
    """A copied workspace that holds its own videos and labels."""
    shutil.copytree(_prepared, workspace.root)
    if request.param == 1:
        path = workspace.datasets / "mine.json"
        record = json.loads(path.read_text()) | {"format": 1}
        for later in list(record)[list(record).index("pending_flows") :]:
            del record[later]
        path.write_text(json.dumps(record))
    return workspace


def check(workspace):
    check_current(workspace, find_manifest(workspace, "mine"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("right/1.avi,right", "right/1.avi,up", "right/1 is now labelled up, not right"),
        ("right/1.avi,right,bob,test\n", "", "right/1 is no longer listed"),
        ("test\n", "test\ndown/2.avi,down,bob,test\n", "down/2 is newly listed"),
        ("right,bob", "right,cy", "right/1 has other videos in its group, cy"),
        ("right,bob,test", "right,bob,train", "right/1 is now among the training videos"),
        ("down,ann", ",ann", "line 2"),
    ],
)
def test_edited_labels_are_refused(moved, old, new, message):
    (moved.root / "labels.csv").write_text(LABELS.replace(old, new, 1))
    with pytest.raises(ActbenchError, match=rf"(?s){message}.*actbench.prepare\('mine'\)"):
        check(moved)


def test_verify_names_a_relabelling_and_prepare_takes_it_in(moved):
    (moved.root / "labels.csv").write_text(LABELS.replace("right/1.avi,right", "right/1.avi,up"))
    faults = actbench.verify().faults
    [text] = [fault.text for fault in faults if fault.kind == "labels"]
    assert text.endswith("right/1 is now labelled up, not right.")
    assert "up" in prepare_from(moved).classes
    check(moved)


def test_a_row_that_names_another_file_of_the_same_name_is_refused(moved):
    write_video(moved.root / "videos/other/1.avi", shifting(4, seed=9))
    (moved.root / "labels.csv").write_text(LABELS.replace("right/1.avi", "other/1.avi"))
    with pytest.raises(ActbenchError, match=r"(?s)right/1 is no longer listed.*newly listed"):
        check(moved)


def test_a_replaced_and_a_deleted_video_are_refused(moved):
    write_video(moved.root / "videos/down/0.avi", shifting(4, seed=9))
    (moved.root / "videos/right/1.avi").unlink()
    with pytest.raises(ActbenchError, match=r"(?s)0\.avi: it has changed.*1\.avi: it has gone"):
        check(moved)


def test_the_same_meaning_or_an_absent_disk_is_no_change(moved):
    labels = moved.root / "labels.csv"
    header, *rows = LABELS.replace(",", ";").replace("ann", "anne").splitlines()
    labels.write_text("\r\n".join([header, *reversed(rows)]), encoding="utf-8-sig")
    os.utime(moved.root / "videos/down/0.avi", (1, 1))
    check(moved)
    labels.write_text(LABELS)
    shutil.rmtree(moved.root / "videos")
    check(moved)
    (moved.root / "videos").mkdir()
    labels.unlink()
    check(moved)


def test_labels_that_are_saved_again_are_read_with_the_same_map(tmp_path, workspace):
    labels = tmp_path / "labels.csv"
    text = LABELS.replace("label", "what")
    labels.write_text(text)
    videos = class_folders(tmp_path / "videos")
    prepare_from(workspace, videos, labels=labels, mapping={"what": "label"}, flow="none")
    labels.write_text(text + "\n")
    check(workspace)


def test_another_programs_file_is_no_dataset(moved):
    (moved.datasets / "coco.json").write_text('{"images": []}')
    assert open_manifest(moved, None).name == "mine"
