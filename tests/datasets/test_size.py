"""`prepare --size`."""

import numpy as np
import pytest

import actbench
from tests.helpers import shifting, write_video


@pytest.fixture
def videos(tmp_path):
    for name, shift in (("right", (2, 0)), ("down", (0, 2))):
        for seed in range(6):
            frames = shifting(17, shift, (96, 128), seed=seed + 10 * shift[0])
            write_video(tmp_path / "videos" / name / f"{seed}.avi", frames)
    return tmp_path / "videos"


@pytest.mark.slow
def test_flow_at_half_size_is_remembered_and_serves_runs_and_predictions(videos, command):
    assert "fast@48 flow" in command(
        "prepare", "mine", "--from", videos, "--flow", "fast", "--size", 48
    )
    assert "fast@48 flow" in command("prepare", "mine")
    flow = actbench.open_dataset().videos["right/0"].flow()
    assert flow.shape == (16, 48, 64, 2)
    assert np.median(flow, axis=(0, 1, 2)) == pytest.approx([1, 0], abs=0.1)
    methods = [f"{name}[words=2,samples=200]" for name in ("hog-hof-fv", "dt-fv")]
    results = actbench.run(methods, splits=1, progress=False).to_dataframe()
    assert results.method.str.contains("flow=fast@48").all()
    assert (results.top1 == 1).all()
    (found,) = actbench.predict("dt-fv", videos / "down" / "0.avi", progress=False)
    assert found.label == "down"
    assert "fast@32 flow" in command("prepare", "mine", "--size", 32)
    assert actbench.open_dataset(flow="fast@48").videos["down/0"].flow().shape[1] == 48


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": 8}, "must be 32 to 1080"),
        ({"size": 64, "flow": "none"}, "size of the flow"),
        ({"size": 64, "flow": "tvl1@48"}, "two sizes"),
    ],
)
def test_a_size_that_cannot_be_is_named(videos, options, cause):
    with pytest.raises(actbench.ActbenchError, match=cause):
        actbench.prepare("mine", videos, progress=False, **options)


def test_one_video_is_not_taken_for_an_archive(videos):
    with pytest.raises(actbench.ActbenchError, match=r"is one video\. `source` takes a folder"):
        actbench.prepare("mine", videos / "down" / "0.avi", progress=False)
