"""A duplicate is the same footage, not the same room."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import actbench
from tests.audits.planting import EDITS, plant
from tests.audits.room import take
from tests.helpers import contents, shifting
from tests.videos import encode_video


def prepare(folder, header, rows):
    (folder / "labels.csv").write_text("\n".join([header, *rows]))
    labels = folder / "labels.csv"
    return actbench.prepare("mine", folder / "videos", labels=labels, flow="none", progress=False)


def audit_clips(folder, train, test):
    """Return the audit of frames by name. Those that are None are in the folder already."""
    for side, clips in (("train", train), ("test", test)):
        for name, frames in clips.items():
            if frames is not None:
                encode_video(folder / f"videos/{name}.mp4", np.ascontiguousarray(frames))
        (folder / f"{side}.txt").write_text("".join(f"{name}.mp4 0\n" for name in clips))
    lists = {side: folder / f"{side}.txt" for side in ("train", "test")}
    return actbench.audit(**lists, source=folder / "videos", progress=False)


def copies(audit):
    return {
        s.test.removesuffix(".mp4"): s.train.removesuffix(".mp4")
        for s in audit.splits[0].duplicates
    }


def test_other_takes_of_a_view_are_no_leak_however_few(tmp_path):
    def dimming(frames):
        return (frames * np.linspace(1, 0.5, len(frames))[:, None, None, None]).astype(np.uint8)

    train = {"walk": take(0), "empty": take(1, size=0), "dusk": dimming(take(2, size=0))}
    test = {"walk2": take(3), "empty2": take(4, size=0), "dusk2": dimming(take(5, size=0))}
    audit = audit_clips(tmp_path, train, test)
    assert copies(audit) == {}
    assert audit.passes()
    assert len(audit.to_dict()["splits"][0]["same_view"]) == 3
    assert "other footage of the view of 3 test clips" in "".join(audit.notes)


@pytest.mark.slow
def test_a_copy_is_traced_to_its_take_among_many_of_the_room(tmp_path):
    train = {f"t{person}": take(person, 32) for person in range(20)}
    test = {"stranger": take(99)}
    for person, edit in enumerate(EDITS):
        plant(train[f"t{person}"], edit, tmp_path / f"videos/c{person}.mp4", seed=person)
        test[f"c{person}"] = None
    test["c6"] = train["t6"][::2]
    test["c7"] = np.pad(train["t7"], [(0, 0), (16, 16), (0, 0), (0, 0)])
    test["c8"], train["t8"] = train["t8"], train["t8"][18:28]
    test["c9"], train["t9"] = train["t9"][:24], train["t9"][8:]
    audit = audit_clips(tmp_path, train, test)
    assert copies(audit) == {f"c{person}": f"t{person}" for person in range(10)}
    assert not audit.passes()


@pytest.mark.slow
def test_found_groups_of_one_place_are_no_leak(tmp_path):
    rows = []
    for number in range(12):
        frames = take(number, 8) if number < 3 else shifting(8, seed=10 + number)
        encode_video(tmp_path / f"videos/{number}.mp4", frames)
        rows.append(f"{number}.mp4,{'ab'[number % 2]},{'test' if number in (2, 3) else 'train'}")
    videos = prepare(tmp_path, "video,label,split", rows).videos
    assert videos["a/0"].group == videos["a/2"].group
    audit = actbench.audit(progress=False)
    assert audit.passes()
    assert [suspect.test for suspect in audit.splits[0].same_view] == ["a/2"]


@pytest.mark.slow
@pytest.mark.parametrize("groups", [False, True], ids=["found groups", "given groups"])
def test_segments_that_run_refuses_are_leaks(tmp_path, groups):
    encode_video(tmp_path / "videos/long.mp4", take(0, 50))
    spans = ["0,0.6,a,train", "0.5,1.1,a,test", "1.2,1.6,b,train", "1.6,2,b,test"]
    rows = [f"long.mp4,{span}" + f",g{n}" * groups for n, span in enumerate(spans)]
    prepare(tmp_path, "video,start,end,label,split" + ",group" * groups, rows)
    (split,) = actbench.audit(progress=False).splits
    assert sorted(name[0] for name in split.leaks) == (["a"] if groups else ["a", "b"])


@pytest.fixture
def folds(tmp_path):
    """Eight people in a fold each, with a short clip of one class and a long one of another."""
    rows = []
    for number in range(16):
        person, label = divmod(number, 2)
        encode_video(tmp_path / f"videos/{number}.mp4", shifting(3 + 4 * label, seed=number))
        rows.append(f"{number}.mp4,{'ab'[label]},p{person},{person}")
    prepare(tmp_path, "video,label,group,fold", rows)


def test_folds_of_one_group_are_pooled_for_shortcuts(folds):
    audit = actbench.audit(progress=False)
    length = audit.splits[0].shortcuts[0]
    assert (length.feature, length.accuracy, audit.splits[0].majority) == ("length", 1, 0.5)
    assert length.p == pytest.approx(4 * 2 / 2**8)  # all 8 signs agree, among 4 properties
    assert length.beats_majority
    assert length.interval[0] > 0.5
    assert audit.to_markdown().count("1-8, pooled") == 4


@pytest.mark.slow
def test_the_false_alarms_of_a_stored_audit_of_format_1_are_not_shown(
    folds, workspace, command, tmp_path
):
    def report():
        command("report", "--out", tmp_path / "report.html")
        return (tmp_path / "report.html").read_text()

    actbench.run("majority", progress=False)
    actbench.audit(splits=[1, 2], progress=False)
    (path,) = workspace.root.glob("audits/*/*.json")
    record = json.loads(path.read_text()) | {"format": 1}
    for split in record["splits"]:
        del split["same_view"], split["pooled"]
        split["duplicates"] = [{"test": "a/0", "train": "a/4", "source": None, "similarity": 0.99}]
    path.write_text(json.dumps(record))
    page = report()
    assert "The audit of split 1, split 2 is not shown" in page
    assert "leak: training has" not in page

    actbench.audit(splits=1, progress=False)
    page = report()
    assert "The audit of split 2 is not shown" in page
    assert "No test clip was found" in page


@pytest.mark.slow
@pytest.mark.parametrize("has_copy", [False, True])
def test_a_read_only_workspace_gives_the_findings_and_their_status(tmp_path, workspace, has_copy):
    rows = []
    for number, person in enumerate([0, 1, 2, 0 if has_copy else 3]):
        encode_video(tmp_path / f"videos/{number}.mp4", take(person)[number:])
        rows.append(f"{number}.mp4,{'ab'[number % 2]},g{number},{('train', 'test')[number // 2]}")
    prepare(tmp_path, "video,label,group,split", rows)
    paths = [workspace.root, *workspace.root.rglob("*")]
    before = contents(workspace.root)
    for path in paths:
        path.chmod(0o555)
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    audit = [sys.executable, "-m", "actbench", "audit", "--format", "json"]
    result = subprocess.run([*as_user, *audit], capture_output=True, text=True)
    for path in paths:
        path.chmod(0o755)
    assert "read-only" in result.stderr
    assert json.loads(result.stdout)["splits"][0]["leaks"] == result.returncode == has_copy
    assert contents(workspace.root) == before
