from pathlib import Path

import pytest
from PIL import Image

import actbench
from actbench import ActbenchError
from tests.helpers import Log, shifting, write_video


def test_a_prepared_clip_is_drawn_here_and_replaces_no_file(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert actbench.show("fall/scene00") == Path("scene00.png")
    assert Image.open("scene00.png").width > 600
    with pytest.raises(ActbenchError, match=r"scene00\.png exists\. Name it with `out`"):
        actbench.show("fall/scene00")


def test_any_file_is_drawn_as_a_gif_of_some_frames(tmp_path):
    video = write_video(tmp_path / "a.avi", shifting(6))
    log = Log()
    out = actbench.show(video, tmp_path / "a.gif", frame=1, count=2, flow="dis", progress=log)
    assert Image.open(out).n_frames == 2
    assert log.events == ["The picture shows frames 1 to 2 of 5. See `frame` and `count`."]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"frame": -1}, "frames 0 to 4, not -1"), ({"frame": 5}, "not 5"), ({"count": 0}, "`count`")],
)
def test_frames_that_are_not_there_are_refused(tmp_path, options, words):
    video = write_video(tmp_path / "a.avi", shifting(6))
    with pytest.raises(ActbenchError, match=words):
        actbench.show(video, tmp_path / "a.gif", **options)
