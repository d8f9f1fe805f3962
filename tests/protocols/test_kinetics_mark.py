"""A model that was trained on Kinetics' labels is marked, whatever is done with it."""

import json
import shutil

import numpy as np
import pytest

import actbench
from actbench._utils.records import digest
from actbench.migrations.runs import had_kinetics_labels
from actbench.runs.store import scores_sha256
from tests.encoders.colours import prepare_colours
from tests.encoders.small_models import change_config, save_small_model


@pytest.fixture
def backbone(tmp_path, workspace):
    prepare_colours(tmp_path / "videos", workspace)
    return save_small_model("videomae-classifier", tmp_path / "model")


def marks(protocol=None):
    comparison = actbench.load_results(protocol=protocol).compare()
    rows = comparison.to_dict()["leaderboard"]
    marked = {row["method"]: row["seen_kinetics"] for row in rows}
    assert comparison.to_markdown().count("(seen Kinetics)") == sum(marked.values())
    return marked


def forget_marks(workspace):
    """Make the saved runs as they were before they recorded this."""
    for path in workspace.runs.glob("*/*/run.json"):
        fields = json.loads(path.read_text())
        del fields["format"], fields["checksum"], fields["provenance"]["kinetics_labels"]
        checksum = digest([fields, scores_sha256(np.load(path.with_name("scores.npy")))])
        path.write_text(json.dumps({"format": 3, "checksum": checksum, **fields}))


@pytest.mark.slow
def test_under_episodes_and_after_fine_tuning(backbone):
    settings = {"backbone": backbone}
    episodes = "episodes[ways=2,count=4]"
    actbench.run(["knn", "majority"], protocol=episodes, settings=settings, progress=False)
    assert marks(episodes) == {"knn": True, "majority": False}
    actbench.run("finetune", splits=1, settings=settings | {"epochs": 1}, progress=False)
    actbench.run("knn", splits=1, settings=settings | {"pretrained": False}, progress=False)
    shutil.rmtree(backbone)  # the runs themselves know it
    assert marks("official") == {"finetune": True, "knn": False}


@pytest.mark.slow
def test_an_older_run_is_judged_by_its_own_model_alone(backbone, workspace):
    actbench.run("knn+majority", splits=1, settings={"backbone": backbone}, progress=False)
    expected = {"knn": True, "majority": False, "knn+majority": True}
    assert marks() == expected
    forget_marks(workspace)
    assert marks() == expected
    change_config(backbone, id2label={0: "abseiling", 1: "another model"})
    assert not any(marks().values())
    shutil.rmtree(backbone)
    assert not any(marks().values())


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"backbone": "microsoft/xclip-base-patch32"}, True),
        ({"backbone": "microsoft/xclip-base-patch32", "pretrained": False}, False),
        ({"backbone": "r3d_18"}, True),
        ({"backbone": "r3d_18", "weights": "mine.pt"}, False),
        ({"backbone": "resnet18.a1_in1k"}, False),
        ({"backbone": "lab/model", "revision": "a" * 40}, True),
        ({"backbone": "lab/model", "revision": "b" * 40}, False),
    ],
)
def test_an_older_run_of_a_published_model(tmp_path, monkeypatch, parameters, expected):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    snapshot = tmp_path / "models--lab--model" / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text('{"id2label": {"0": "abseiling"}}')
    assert had_kinetics_labels({"pretrained": True, **parameters}) == expected
