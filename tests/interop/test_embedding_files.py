"""`embed` writes what `probe` reads, with no workspace."""

import numpy as np
import pytest

import actbench
from actbench import ActbenchError
from tests.helpers import ROOT, Log, class_folders, shifting
from tests.videos import encode_video

MODEL = f"{ROOT}/examples/enc.py:Enc[width=6]"


def test_features_are_those_of_the_cache_and_a_second_call_keeps_them(tmp_path, workspace, command):
    videos = class_folders(tmp_path / "videos", frames=12)
    (videos / "bad.avi").write_text("no video")
    with pytest.raises(ActbenchError, match="1 of 7 videos failed"):
        command("embed", videos, "--model", MODEL, "--out", tmp_path / "out", "--set", "clips=2")
    (videos / "bad.avi").unlink()
    options = {"settings": {"clips": 2}, "progress": (log := Log())}
    written = actbench.write_embeddings(videos, tmp_path / "out", MODEL, **options)
    assert log.text.strip() == "Keeping the features of 6 videos."
    assert not workspace.root.exists()
    with pytest.raises(ActbenchError, match="other settings"):
        actbench.write_embeddings(videos, tmp_path / "out", MODEL, progress=False)

    dataset = actbench.prepare("mine", videos, flow="none", progress=False)
    (run,) = actbench.run(f"knn[backbone={MODEL},clips=2]", splits=1, progress=False).runs
    (model,) = workspace.runs.rglob("model.npz")
    files = [written[dataset.videos[name].path] for name in run.record.training_ids]
    np.testing.assert_array_equal(list(map(np.load, files)), np.load(model)["features"])


def test_each_window_has_the_features_of_its_frames_alone(tmp_path):
    frames = shifting(60, shape=(32, 48))
    lossless = {"codec": "ffv1", "pixels": "gray", "rate": 25}
    long = encode_video(tmp_path / "long.mkv", frames, **lossless)
    for start in (0, 20, 35):
        encode_video(tmp_path / f"parts/{start:02}.mkv", frames[start : start + 25], **lossless)
    options = {"window": 1, "stride": 0.8, "progress": False}
    (file,) = actbench.write_embeddings(long, tmp_path / "a", MODEL, **options).values()
    parts = actbench.write_embeddings(tmp_path / "parts", tmp_path / "b", MODEL, progress=False)
    np.testing.assert_array_equal(np.load(file), list(map(np.load, sorted(parts.values()))))


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ("resnet1", {}, "Unknown timm"),
        (MODEL, {"c": 1}, "setting"),
        (MODEL, {"clips": [1, 2]}, "one value"),
    ],
)
def test_a_mistake_leaves_no_folder(tmp_path, model, settings, cause):
    videos = class_folders(tmp_path / "videos")
    with pytest.raises(ActbenchError, match=cause):
        actbench.write_embeddings(
            videos, tmp_path / "out", model, settings=settings, progress=False
        )
    assert not (tmp_path / "out").exists()
