"""`evaluate`, as a user runs it."""

import json

import numpy as np
import pytest
import torch

import actbench
from actbench import ActbenchError
from tests.encoders.colours import colour_backbone, prepare_colours
from tests.encoders.small_models import save_small_model, small_model
from tests.helpers import Log

TITLES = ["Linear probe", "kNN", "Retrieval, R@1", "Zero-shot", "2-shot probe"]
WEAK_PENALTY = {"c": 10}  # the default suits hundreds of features, and here are three


@pytest.fixture
def colours(tmp_path, workspace):
    return prepare_colours(tmp_path / "videos", workspace)


@pytest.mark.slow
def test_one_pass_fills_a_table_of_saved_runs(colours, tmp_path, command):
    backbone = colour_backbone(tmp_path)
    log = Log()
    table = actbench.evaluate(backbone, splits=1, shots=2, settings=WEAK_PENALTY, progress=log)
    table = table.to_dataframe()
    assert list(table.title) == TITLES
    assert list(table.top1) == [1] * 5
    assert log.text.count("Computing embeddings") == 1

    arguments = ["evaluate", backbone, "--split", 1, "--shots", 2, "--set", "c=10"]
    again = json.loads(command(*arguments, "--format", "json"))
    assert [cell["title"] for cell in again["cells"]] == TITLES
    for output in ("table", "csv", "md", "latex"):
        assert "Linear probe" in command(*arguments, "--format", output)

    few = actbench.load_results(protocol="few-shot[k=2]").to_dataframe()
    assert list(few.split) == [1, 2, 3]
    green = next(video for video in colours.videos.values() if video.id.startswith("green"))
    for method, protocol in [("zero-shot", None), ("probe", "few-shot[k=2]"), ("knn", "retrieval")]:
        (prediction,) = actbench.predict(method, green.path, protocol=protocol, progress=False)
        assert prediction.label == "green"
    fused = actbench.run(
        "probe+zero-shot", splits=1, settings={"backbone": backbone, "c": 10}, progress=log
    )
    assert list(fused.to_dataframe().top1) == [1]
    command("report", "--protocol", "retrieval", "--out", tmp_path / "report.html")
    assert "R@5" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_every_line_of_a_kinetics_model_is_marked(colours, tmp_path):
    backbone = save_small_model("xclip", tmp_path / "xclip")
    evaluation = actbench.evaluate(backbone, splits=1, shots=2, progress=False)
    table = evaluation.to_dataframe().set_index("title")
    assert list(table.index[table.kinetics_zero_shot]) == ["Zero-shot"]
    assert list(table.index[table.seen_kinetics]) == TITLES
    assert evaluation.to_markdown().count("(seen Kinetics)") == len(TITLES)


@pytest.mark.slow
def test_every_format_names_the_weights_and_settings(colours, tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_small_model("clip", tmp_path / "clip")
    torch.save(small_model("clip", seed=1)[0].state_dict(), "ep10.pt")
    arguments = ["evaluate", "./clip", "--split", 1, "--shots", "none"]
    arguments += ["--set", "weights=ep10.pt", "--set", "c=10", "--set", "neighbours=3"]
    model = "./clip (c=10.0, neighbours=3, weights=ep10.pt)"
    assert rf"\caption{{{model} on " in command(*arguments, "--format", "latex")
    for output in ("table", "csv", "md", "json"):
        assert model in " ".join(command(*arguments, "--format", output).split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "note"), [("siglip-classifier", "no text tower"), ("siglip", "has no tokenizer")]
)
def test_a_model_that_cannot_read_texts_gets_the_other_lines(colours, tmp_path, family, note):
    for part in small_model(family):
        part.save_pretrained(tmp_path / family)
    log = Log()
    evaluation = actbench.evaluate(tmp_path / family, splits=1, shots=[], progress=log)
    assert list(evaluation.to_dataframe().title) == TITLES[:3]
    assert log.text.index(note) < log.text.index("Computing embeddings")


@pytest.mark.slow
def test_a_model_with_no_text_tower_gets_the_other_lines(colours):
    net = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    evaluation = actbench.evaluate(net, splits=1, shots=[], settings=WEAK_PENALTY, progress=False)
    assert list(evaluation.to_dataframe().title) == TITLES[:3]
    assert np.all(evaluation.to_dataframe().top1 == 1)
    assert "no text tower" in repr(evaluation)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"neighbors": 3}}, "Did you mean 'neighbours'"),
        ({"settings": {"backbone": "x"}}, "already the backbone"),
        ({"splits": 9}, "Unknown split"),
        ({"shots": 0}, "k: Input should be"),
    ],
)
def test_a_mistake_is_named_before_any_video_is_read(colours, tmp_path, options, message):
    log = Log()
    with pytest.raises(ActbenchError, match=message):
        actbench.evaluate(colour_backbone(tmp_path), progress=log, **options)
    assert "Computing" not in log.text
