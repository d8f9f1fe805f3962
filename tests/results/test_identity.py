"""Rows are matched by their setup, and a name is only what a table prints."""

import json
import shutil

import pytest

import actbench
from actbench import ActbenchError
from tests.helpers import class_folders, contents, example, run_python


def shown(datasets=None, methods=None, **wanted):
    return actbench.load_results(datasets, methods, **wanted).compare().to_dict()


def scores(*arguments, **wanted):
    return {row["name"]: row["score"] for row in shown(*arguments, **wanted)["leaderboard"]}


def test_a_name_never_hides_newer_code(prepare, my, edit_my, command):
    video = next(iter(prepare().videos.values()))
    command("run", my)
    command("runs", "rename", "my", "Ours")
    edit_my()
    command("run", my)
    rows = shown(methods="Ours")["leaderboard"]
    found = [(row["name"], row["version"], row["top1"]) for row in rows]
    assert found == [("Ours", "older", 0.5), ("my", "newest", 0.25)]
    assert "Ours (older) leads" in " ".join(command("compare", "Ours").split())
    assert len(actbench.predict("Ours", video.path, progress=False)) == 1


@pytest.mark.parametrize("released", [False, True])
def test_the_gate_finds_a_renamed_row_in_a_new_workspace(
    prepare, my, edit_my, command, tmp_path, released
):
    prepare(fold=[0, 0, 1, 1, 1, 1, 1, 1])
    command("run", my)
    command("runs", "rename", "my", "Ours")
    saved = shown()
    if released:  # which had neither key, and took the mean of folds
        (row,) = saved["leaderboard"]
        del row["full_name"], row["pooled"]
        row["top1"] = (1 + 1 / 3) / 2
    baseline = tmp_path / "baseline.json"
    baseline.write_text(json.dumps(saved))
    new = tmp_path / "new"
    prepare(home=new, fold=[0, 0, 1, 1, 1, 1, 1, 1])

    def faults(method):
        actbench.run(method, home=new, progress=False)
        return actbench.load_results(home=new).regressions(baseline)

    assert "Ours has not been run" in faults("majority")[0]
    command("runs", "rename", "majority", "Ours", "--home", new)
    assert "Ours has not been run" in faults("majority")[0]
    assert faults(my) == []
    edit_my()
    assert "Ours has gone from" in faults(my)[0]
    assert ("rename_runs" in faults(f"{my}[k=4]")[0]) == released


@pytest.fixture
def two_datasets(prepare, my):
    for name in "ab":
        prepare(name)
        actbench.run([my, f"{my}[k=3]+majority"], name, progress=False)
    return ["a", "b"]


def test_a_row_that_is_renamed_on_one_dataset_stays(two_datasets, command):
    before = scores(two_datasets)
    assert "my[k=3]+majority" in before
    command("runs", "rename", "my", "Ours", "--dataset", "b")
    before["Ours"] = before.pop("my")
    assert scores(two_datasets) == before
    assert scores(two_datasets, "Ours") == {"Ours": pytest.approx(0.5)}
    command("runs", "rename", "majority", "Ours", "--dataset", "a")
    assert sorted(scores(two_datasets).values()) == sorted(before.values())


def test_one_name_with_other_code_on_each_dataset_is_no_row(prepare, my, edit_my):
    for name in "ab":
        prepare(name)
        actbench.run([my, "majority"], name, progress=False)
        edit_my()
    means = scores(["a", "b"])
    assert means.pop("majority") is not None
    assert [(name[:3], mean) for name, mean in means.items()] == [("my@", None)] * 2
    (missing,) = (note for note in shown(["a", "b"])["notes"] if note.startswith("Missing"))
    assert all(f"{name} on" in missing for name in means)


def test_a_row_that_is_left_out_changes_nothing(two_datasets, my):
    before = scores(two_datasets)
    actbench.run(f"{my}[k=4]", "a", splits=1, progress=False)
    assert scores(two_datasets) == before
    assert any("my[k=4] has 1" in note for note in shown(two_datasets)["notes"])
    assert any("share count: my[k=4] has 1," in note for note in shown("a")["notes"])


def test_protocols_are_never_mixed_over_datasets(prepare):
    for name, protocol in (("a", "official"), ("b", "few-shot[k=2]"), ("a", "few-shot[k=1]")):
        actbench.run("majority", prepare(name), protocol, progress=False)
    with pytest.raises(ActbenchError, match=r"official on a, few-shot\[k=2\] on b"):
        shown(["a", "b"])
    with pytest.raises(ActbenchError, match=r"few-shot\[k=1\] on a, few-shot\[k=2\] on b"):
        shown(["a", "b"], protocol="few-shot")


@pytest.fixture
def theirs(prepare, my, command, tmp_path):
    """A co-author's workspace, in which `my` is called Ours."""
    prepare()
    prepare(home=tmp_path / "theirs")
    command("run", my, "--home", tmp_path / "theirs")
    command("runs", "rename", "my", "Ours", "--home", tmp_path / "theirs")
    return tmp_path / "theirs"


def test_two_authors_rows_of_one_name_stay_two(theirs, command):
    command("run", "majority")
    command("runs", "rename", "majority", "Ours")
    assert "They call my Ours" in command("runs", "merge", theirs)
    rows = shown()["leaderboard"]
    assert {(row["name"], row["version"]) for row in rows} == {("Ours", None), ("my", None)}
    command("runs", "delete", "Ours", "--yes")
    assert list(scores()) == ["my"]


def test_rows_that_an_earlier_merge_gave_one_name_are_told_apart(theirs, command, workspace):
    command("runs", "merge", theirs)
    (run, *_) = actbench.run("majority", progress=False).runs
    path = workspace.runs / "mine" / ".names.json"
    names = json.loads(path.read_text())
    names["names"][run.record.config.key] = "Ours"
    path.write_text(json.dumps(names))
    assert [row["version"] for row in shown()["leaderboard"]] == [None, None]
    with pytest.raises(ActbenchError, match="Different rows are called Ours"):
        command("runs", "delete", "Ours", "--yes")
    command("runs", "delete", f"Ours@{run.record.config.key[:6]}", "--yes")
    assert [row["method"] for row in shown()["leaderboard"]] == ["my"]


def test_a_merge_that_is_repeated_brings_the_names(theirs, command, workspace):
    command("runs", "merge", theirs)
    (workspace.runs / "mine" / ".names.json").unlink()  # as if it was killed before saving them
    command("runs", "merge", theirs)
    assert list(scores()) == ["Ours"]


KILLED_RUN = """
import os, sys
import actbench

def kill(event, arguments):
    if event == "os.rename" and os.path.basename(arguments[1]).startswith("majority-"):
        os._exit(9)

sys.addaudithook(kill)
actbench.run("majority", splits=1, force=True)
"""


@pytest.mark.slow
def test_a_run_that_was_being_replaced_survives_a_kill(prepare, command, workspace, tmp_path):
    prepare()
    command("run", "majority", "--split", 1)
    before = contents(workspace.runs)
    assert run_python(KILLED_RUN).returncode == 9
    killed = shutil.copytree(workspace.root, tmp_path / "killed")
    hidden = contents(killed / "runs")
    assert hidden.keys().isdisjoint(before)
    assert "Added 1 run" in command("runs", "merge", killed, "--home", tmp_path / "other")
    assert contents(killed / "runs") == hidden
    assert len(actbench.load_results(home=killed)) == 1
    assert "(reused)" in command("run", "majority", "--split", 1)
    assert contents(workspace.runs) == before


def test_a_deleted_run_does_not_come_back_from_a_backup(prepare, command, workspace):
    prepare()
    command("run", "majority", "--split", 1)
    (folder,) = workspace.runs.glob("mine/majority-*")
    shutil.copytree(folder, folder.with_name(f".{folder.name}"))  # as a later kill leaves it
    assert "Deleted 1 run" in command("runs", "delete", "majority", "--yes")
    assert "No runs yet" in command("runs")


@pytest.mark.slow
def test_flow_that_was_imported_for_each_dataset_is_one_input(tmp_path, command):
    (tmp_path / "speed.py").write_text(example("mean_speed.py"))
    for name, frames in (("a", 3), ("b", 4)):
        videos = class_folders(tmp_path / name, frames=frames)
        actbench.prepare(name, videos, flow="fast", workers=1, progress=False)
        files = tmp_path / f"flow-of-{name}"
        command("export", files, "--dataset", name)
        command("import", "flow", files, "--bound", 20, "--dataset", name, "--name", "old")
        actbench.run(f"{tmp_path / 'speed.py'}:MeanSpeed", name, flow="old", progress=False)
    assert list(scores(["a", "b"])) == ["mean-speed[flow=old]"]
