"""`actbench runs`, and runs on an earlier version of a dataset."""

import shutil

import pytest
from typer.testing import CliRunner

import actbench
from actbench import ActbenchError
from actbench.cli.main import app
from tests.helpers import class_folders, contents, shifting, write_video


def saved(**wanted):
    frame = actbench.load_results(**wanted).to_dataframe()
    return list(zip(frame.method, frame.split, frame.seed, strict=True))


def test_delete_takes_only_what_is_named_and_no_part_of_a_fusion(demo, command):
    command("run", "length+majority", "--split", 1, "--seed", "0,1")
    with pytest.raises(ActbenchError, match=r"part of length\+majority"):
        command("runs", "delete", "length", "--yes")
    assert "Deleted 2 runs" in command("runs", "delete", "length+majority", "--yes")
    command("runs", "delete", "length", "--seed", 1, "--yes")
    assert saved() == [("length", 1, 0), ("majority", 1, 0), ("majority", 1, 1)]
    with pytest.raises(ActbenchError, match="Name the methods"):
        command("runs", "delete", "--yes")


def test_the_list_has_a_line_for_each_row_under_each_protocol(demo):
    assert actbench.list_runs().empty
    results = actbench.run("length", splits=[1, 3], seeds=[0, 1], progress=False)
    actbench.run("majority", protocol="validation", splits=2, progress=False)
    table = actbench.list_runs()
    assert table[["method", "protocol", "splits", "seeds", "runs"]].to_numpy().tolist() == [
        ["length", "official", [1, 3], [0, 1], 4],
        ["majority", "validation", [2], [0], 1],
    ]
    assert table.top1[0] == pytest.approx(results.to_dataframe().top1.mean())
    assert actbench.list_runs(protocol="validation").method.tolist() == ["majority"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": "length", "yes": False}, "To delete 2 runs of length, give yes=True"),
        ({"methods": "length", "yes": "no"}, "Nothing was deleted"),
        ({"methods": "length", "yes": lambda table: False}, "Nothing was deleted"),
        ({}, "Name the methods or rows to delete, or give `dataset`"),
        ({"splits": 1}, "Name the methods"),
        ({"methods": [], "dataset": "demo"}, "`methods` is empty"),
        ({"methods": "length", "dataset": ""}, "`dataset` is empty"),
        ({"methods": "length", "protocol": ""}, "`protocol` is empty"),
        ({"methods": "length", "splits": []}, "`splits` is empty"),
        ({"methods": "length", "seeds": range(0)}, "`seeds` is empty"),
        ({"methods": "length", "seeds": 5}, "No run has that split and seed"),
        ({"methods": ["length", "lenght"]}, "Did you mean 'length'"),
    ],
)
def test_python_deletes_nothing_by_mistake(demo, workspace, arguments, message):
    actbench.run("length", splits=[1, 2], progress=False)
    before = contents(workspace.runs)
    with pytest.raises(ActbenchError, match=message):
        actbench.delete_runs(**{"yes": True, **arguments})
    assert contents(workspace.runs) == before


def test_python_deletes_what_it_showed(demo):
    actbench.run(["length", "majority"], splits=1, seeds=[0, 1], progress=False)
    deleted = actbench.delete_runs(dataset="demo", seeds=0, yes=lambda table: len(table) == 2)
    assert deleted.seeds.tolist() == [[0], [0]]
    assert saved() == [("length", 1, 1), ("majority", 1, 1)]


def test_the_command_shows_the_runs_and_asks(demo):
    actbench.run("length", splits=1, progress=False)
    for answer, left in (("n", 1), ("y", 0)):
        result = CliRunner().invoke(app, ["runs", "delete", "length"], input=answer)
        assert "Runs on demo" in result.output
        assert len(actbench.list_runs()) == left


def test_a_renamed_row_keeps_its_runs_and_its_model(demo, command):
    command("run", "length", "majority", "--split", 1)
    command("runs", "rename", "length", "Ours [v2]")
    assert "Ours [v2]" in command("runs")
    assert command("run", "length", "--split", 1).startswith("Ours [v2] on demo")
    assert saved(methods="Ours [v2]") == saved(methods="length") == [("Ours [v2]", 1, 0)]
    assert actbench.predict("Ours [v2]", demo.videos["fall/scene00"].path)[0].label in demo.classes
    with pytest.raises(ActbenchError, match="Another row is named"):
        command("runs", "rename", "majority", "Ours [v2]")


@pytest.fixture
def videos(tmp_path):
    folder = class_folders(tmp_path / "videos", each=6)
    actbench.prepare("mine", source=folder, flow="none")
    return folder


@pytest.mark.slow
def test_a_coauthors_runs_join_the_dataset_with_the_same_videos(videos, command, tmp_path):
    theirs = tmp_path / "theirs"
    copy = shutil.copytree(videos, tmp_path / "copy")
    actbench.prepare("ours", source=copy, flow="none", home=theirs)
    actbench.run("length+majority", splits=1, seeds=1, home=theirs)
    actbench.run("length", splits=1)
    before = contents(theirs / "runs")
    assert "Added 3 runs" in command("runs", "merge", theirs)
    assert "Added 0 runs" in command("runs", "merge", theirs / "runs")
    assert contents(theirs / "runs") == before
    assert saved(dataset="mine", methods="length") == [("length", 1, 0), ("length", 1, 1)]
    assert "(reused)" in command("run", "length+majority", "--split", 1, "--seed", 1)
    assert len(actbench.predict("length+majority", videos / "down" / "0.avi")) == 1


def test_a_merge_keeps_our_scores_unless_told(demo, command, workspace, tmp_path):
    theirs = shutil.copytree(workspace.root, tmp_path / "theirs")
    for home, label in ((workspace.root, "fall"), (theirs, "rise")):
        lines = [f"{each},{label}" for each in demo.splits[1].test]
        (tmp_path / "outside.csv").write_text("\n".join(["video,prediction", *lines]))
        command("import", "scores", tmp_path / "outside.csv", "--home", home)

    def prediction():
        return demo.classes[actbench.load_results().runs[0].predictions[0]]

    with pytest.raises(ActbenchError, match="yours stay"):
        command("runs", "merge", theirs)
    merged = actbench.merge_runs(theirs)
    assert merged.added.empty
    assert [run.name for run in merged.conflicting] == ["outside[imported]"]
    assert prediction() == "fall"
    command("runs", "merge", theirs, "--replace")
    assert prediction() == "rise"


@pytest.mark.slow
def test_runs_on_an_earlier_version_stay_reachable_and_marked(videos, command):
    (old,) = actbench.run("length", splits=1).runs
    version = f"mine@{old.record.config.dataset_version}"
    new = write_video(videos / "down" / "new.avi", shifting(4, shape=(32, 48), seed=999))
    actbench.prepare("mine")
    actbench.run("majority", splits=1)
    assert f"--dataset {version}" in " ".join(command("compare").split())
    assert version in command("runs")
    assert command("compare", "--dataset", version).startswith(f"Leaderboard: {version}")
    assert actbench.load_results(methods="length").to_dataframe().dataset.tolist() == [version]
    assert actbench.predict("length", new)[0].label in ("down", "right")
