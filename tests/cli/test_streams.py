"""The MOS paper's table, predictions and validation, through the installed command."""

import json
import shutil

import numpy as np
import pytest
import timm
from safetensors.torch import save_file

from actbench._utils.files import shipped_files
from tests.helpers import Trap, actbench, contents, run_python


@pytest.mark.slow
def test_the_seven_rows_and_a_fused_prediction(tmp_path, demo, workspace):
    task = tmp_path / "task.toml"
    task.write_text(shipped_files("tasks")["mos-ucf101"].read_text().replace('"ucf101"', '"demo"'))
    options = ("--recipe", "tiny", "--split", 2, "--seed", 0, "--set", "epochs=10")
    ran = actbench("run", "--task", task, *options)
    assert (len(ran.stdout.splitlines()), ran.stderr.count("Running ")) == (7, 3), ran.stderr
    assert "Warning" not in ran.stderr
    rows = json.loads(actbench("compare", "--task", task, "--format", "json").stdout)["leaderboard"]
    accuracies = [row["mean_class_accuracy"] for row in rows]
    assert accuracies == sorted(accuracies, reverse=True)
    published = {row["method"]: row["published"]["value"] for row in rows}
    assert (len(published), published["mos+two-stream"]) == (7, pytest.approx(0.931))
    table = actbench("compare", "--task", task).stdout
    assert ("89.3%" in table, "by mean class accuracy" in table, "Caetano" in table) == (True,) * 3

    code = "import sys\nfrom actbench.cli.main import app\napp(sys.argv[1:], standalone_mode=False)"
    fusing = ("run", "mos+3*temporal", *options)
    assert run_python(code + "\nsys.exit('torch' in sys.modules)", *fusing).returncode == 0

    new = shutil.copy(demo.videos["fall/scene01"].path, tmp_path / "[new].avi")
    before = contents(workspace.root)
    (found,) = json.loads(actbench("predict", "mos+two-stream", new, "--format", "json").stdout)
    (folder,) = workspace.runs.glob("demo/mos+two-stream-*")
    row = json.loads((folder / "run.json").read_text())["ids"].index("fall/scene01")
    scores = [found["scores"][name] for name in demo.classes]
    np.testing.assert_allclose(scores, np.load(folder / "scores.npy")[row], atol=1e-5)
    assert (found["label"], contents(workspace.root)) == ("fall", before)


@pytest.mark.slow
def test_a_saved_model_runs_no_code_and_mistakes_are_named(tmp_path, demo, workspace):
    actbench("run", "majority", "--split", 2)
    video = demo.videos["fall/scene01"].path
    assert "12.5%" in actbench("predict", "majority", video).stdout
    assert (
        "It has split 2 with seed 0" in actbench("predict", "majority", video, "--split", 1).stderr
    )
    assert "not a video" in actbench("predict", "majority", __file__).stderr
    np.savez(next(workspace.runs.glob("demo/*/model.npz")), shares=Trap(tmp_path / "sprung"))
    assert "holds more than numbers" in actbench("predict", "majority", video).stderr
    assert not (tmp_path / "sprung").exists()


@pytest.mark.slow
def test_validation_runs_are_never_ranked_with_test_runs(demo):
    assert (
        "demo (generated videos) (validation)" in actbench("run", "length", "--validation").stdout
    )
    assert "--protocol: validation" in actbench("compare").stderr
    actbench("run", "majority")
    for options, method in [((), "majority"), (("--validation",), "length")]:
        rows = json.loads(actbench("compare", "--format", "json", *options).stdout)["leaderboard"]
        assert [row["method"] for row in rows] == [method]


@pytest.mark.slow
@pytest.mark.long
def test_other_weights_under_one_name_make_another_run(tmp_path, demo):
    path = tmp_path / "w.safetensors"
    for _ in range(2):
        save_file(timm.create_model("test_resnet").state_dict(), path)
        method = f"probe[backbone=test_resnet,input_px=32,weights={path}]"
        assert (
            "Computing embeddings"
            in actbench("run", method, "--split", 1, HF_HUB_OFFLINE="1").stderr
        )
