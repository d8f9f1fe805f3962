"""New videos reach a model as its own did: at its rate, whole or window by window."""

import csv
import io

import numpy as np
import pytest

from actbench import ActbenchError, predict, prepare, run
from actbench.experiment.prediction import Windows
from actbench.video.clip import VideoMetadata
from tests.helpers import actbench, shifting
from tests.videos import encode_video

SPEEDS = {"fast": 120, "slow": 60}  # in px a second
METHOD = """
import numpy as np
from actbench.plugin import Method

class Speed(Method):
    name = "speed"
    version = 1
    summary = "The class whose speed is nearest"

    @classmethod
    def inputs(cls, parameters, flow):
        return {"flow": flow}

    def fit(self, training):
        speeds = np.array([np.median(clip.read("flow")[..., 0]) for clip in training.clips])
        self.means = np.array([speeds[training.labels == label].mean() for label in (0, 1)])

    def predict(self, clips):
        speeds = np.array([np.median(clip.read("flow")[..., 0]) for clip in clips])
        return np.eye(2)[np.abs(speeds[:, None] - self.means).argmin(axis=1)]

    def state(self):
        return {"means": self.means}

    def restore(self, state, class_count):
        self.means = state["means"]
"""


def moving(label, rate, seconds=0.2, seed=0):
    return shifting(round(rate * seconds), (SPEEDS[label] // rate, 0), (64, 96), seed)


@pytest.mark.slow
def test_a_folder_at_other_rates_and_a_timeline(tmp_path):
    for label in SPEEDS:
        for seed in range(3):
            encode_video(
                tmp_path / f"old/{label}/{seed}.mp4", moving(label, 30, seed=seed), rate=30
            )
        for rate in (15, 60):
            encode_video(tmp_path / f"new/{label}/{rate}.mp4", moving(label, rate), rate=rate)
    (tmp_path / "speed.py").write_text(METHOD)
    method = f"{tmp_path / 'speed.py'}:Speed"
    lines = [f"{k}/{n}.mp4,{k},{n}" for k in SPEEDS for n in range(3)]
    (tmp_path / "labels.csv").write_text("\n".join(["video,label,group", *lines]))
    prepare("mine", tmp_path / "old", tmp_path / "labels.csv", "farneback", progress=False)
    run(method, splits=1, progress=False)
    found = predict(method, tmp_path / "new", progress=False)
    assert [each.label for each in found] == ["fast", "fast", "slow", "slow"]

    frames = np.concatenate([moving("slow", 60, 1), moving("fast", 60, 0.7)])
    long = encode_video(tmp_path / "long.mp4", frames, rate=60)
    timeline = csv.DictReader(
        io.StringIO(actbench("predict", method, long, "--window", 0.5).stdout)
    )
    assert [(row["start"], row["end"], row["label"]) for row in timeline] == [
        ("0.0", "0.5", "slow"),
        ("0.5", "1.0", "slow"),
        ("1.0", "1.5", "fast"),
        ("1.2", "1.7", "fast"),
    ]


def test_windows(tmp_path):
    def along(seconds, window, stride=None):
        survey = VideoMetadata(frames=1, aspect=1, fps=25, duration_ms=1000 * seconds)
        return list(map(str, Windows.of(window, stride).along(tmp_path, survey)))

    assert along(4, 2, 1) == ["0-2s", "1-3s", "2-4s"]
    assert along(1, 2) == ["0-1s"]
    assert along(9, 1, 5) == ["0-1s", "5-6s"]
    with pytest.raises(ActbenchError, match="limit of 100,000 windows"):
        along(3600, 1, 0.01)
    for window, stride in [(None, 1), (0, None), (float("nan"), 1), (1, -1)]:
        with pytest.raises(ActbenchError, match=r"`window`|`stride`"):
            Windows.of(window, stride)


def test_a_damaged_model_is_reported_before_any_video_is_read(demo, workspace, tmp_path):
    run("length", splits=1, progress=False)
    (model,) = workspace.runs.glob("demo/*/model.npz")
    model.write_bytes(model.read_bytes()[:50])
    (tmp_path / "broken.avi").write_text("no video")
    with pytest.raises(ActbenchError, match=r"model\.npz is missing, damaged"):
        predict("length", tmp_path / "broken.avi", progress=False)
