"""A researcher's own videos, through the installed command."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from actbench import open_dataset
from tests.helpers import actbench, class_folders, contents, prepare_from, shifting, write_video


@pytest.fixture
def videos(tmp_path):
    return class_folders(tmp_path / "videos", ("-[red]down", "right & #1"))


def board():
    return json.loads(actbench("compare", "--format", "json").stdout)


@pytest.mark.slow
def test_added_videos_cost_only_themselves_and_start_a_new_leaderboard(videos):
    before = contents(videos)
    assert (
        "Test videos in each split: 2, 2, 2" in actbench("prepare", "Mine", "--from", videos).stdout
    )
    assert contents(videos) == before
    assert len(actbench("run", "majority").stdout.splitlines()) == 3
    write_video(videos / "right & #1" / "new.avi", shifting(5))
    assert "Computing flow, signature for 1 video" in actbench("prepare", "mine").stderr
    actbench("run", "length")
    found = board()
    assert [row["method"] for row in found["leaderboard"]] == ["length"]
    assert "majority. See them with --dataset mine@" in found["notes"][0]


@pytest.mark.slow
@pytest.mark.long
def test_bad_videos_stay_out_only_by_choice_and_results_say_so(videos):
    bad = videos / "-[red]down"
    for name in ("empty", "void"):
        (bad / f"{name}.mp4").touch()
    (bad / "page.mkv").write_text("<html>")
    write_video(bad / "single.avi", shifting(1))
    os.truncate(write_video(bad / "cut.avi", shifting(30)), 20_000)
    causes = [
        *(f"{name}.mp4: the file is empty" for name in ("empty", "void")),
        "page.mkv: it is not a video",
        "single.avi: it has under 2 frames",
        "cut.avi: the file is cut short",
    ]
    failed, verified = actbench("prepare", "mine", "--from", videos), actbench("verify", "mine")
    assert (failed.returncode, verified.returncode, actbench("run", "majority").returncode) == (
        1,
        1,
        1,
    )
    assert all(cause in failed.stderr and cause in verified.stdout for cause in causes)
    assert "11 videos, 5 faults" in verified.stdout
    assert actbench("prepare", "mine", "--skip-bad").returncode == 0
    assert "Computing" not in actbench("prepare", "mine").stderr
    assert actbench("verify").returncode == 0
    assert "mine (5 bad videos left out)" in actbench("run", "majority").stdout
    assert actbench("compare").stdout.startswith("Leaderboard: mine (5 bad videos left out)")
    assert "-[red]down/cut" in board()["leaderboard"][0]["excluded"]
    write_video(bad / "cut.avi", shifting(30))
    (bad / "page.mkv").write_text("another page")
    assert "1 of 8 videos failed" in actbench("prepare", "mine").stderr
    (bad / "page.mkv").unlink()
    assert "(3 bad videos left out) is ready" in actbench("prepare", "mine").stdout


@pytest.mark.slow
def test_a_given_split_is_used_unless_it_leaks(tmp_path, videos):
    labels, sides = tmp_path / "labels.csv", {"0": "train", "1": "train", "2": "test"}
    rows = [
        f"{path.relative_to(videos)};{path.parent.name};{path.stem};{sides[path.stem]}"
        for path in sorted(videos.glob("*/*"))
    ]
    labels.write_text("\n".join(["Video;Label;Group;Split", *rows]))
    actbench("prepare", "mine", "--from", videos, "--labels", labels)
    assert [split.test for split in open_dataset().splits.values()] == [
        ("-[red]down/2", "right & #1/2")
    ]
    assert actbench("run", "majority").returncode == 0
    labels.write_text(labels.read_text().replace(";1;", ";2;", 1))
    shutil.copy(videos / "right & #1" / "0.avi", videos / "right & #1" / "2.avi")
    assert actbench("prepare", "mine", "--from", videos).returncode == 0
    verified, refused = actbench("verify"), actbench("run", "majority")
    assert (verified.returncode, refused.returncode) == (1, 1)
    assert "right & #1/0 and tests on right & #1/2, the same bytes" in verified.stdout
    assert "both of the group 2" in verified.stdout
    assert "the same bytes" in refused.stderr


@pytest.mark.slow
def test_show_draws_the_right_direction(tmp_path, workspace, videos, monkeypatch):
    prepare_from(workspace, videos)
    monkeypatch.chdir(tmp_path)
    assert actbench("show", "right & #1/1").stdout == "Wrote 1.png\n"
    picture = np.array(Image.open("1.png"), int)
    height, width = picture.shape[:2]
    # The middle of each panel, by column and row.
    at = picture[[height // 4, 3 * height // 4]][:, [width // 6, width // 2, 5 * width // 6]]
    (_, x, magnitude), (wheel, y, orientation) = at
    assert wheel[0] == 255 > 3 * max(wheel[1:])
    assert min(x[0], magnitude[0]) > 180
    np.testing.assert_allclose([y[0], orientation[0]], 128, atol=20)
    assert "1.png exists" in actbench("show", "--", "-[red]down/1").stderr
    actbench("show", videos / "-[red]down" / "1.avi", "--out", "new/a.GIF")
    assert Image.open("new/a.GIF").n_frames == 3


@pytest.mark.slow
def test_a_moved_workspace_is_read_without_a_write_or_the_videos(tmp_path, workspace, videos):
    prepare_from(workspace, videos)
    actbench("run", "majority")
    flow, moved = open_dataset().videos["right & #1/0"].flow(), tmp_path / "moved"
    workspace.root.rename(moved)

    def stamps():
        paths = [moved, *moved.rglob("*")]
        # `run` takes a lock where it can, to keep `clean` waiting.
        return {p: p.stat().st_ctime_ns for p in paths if ".actbench-staging" not in p.parts}

    before = stamps()
    assert actbench("verify", "--home", moved).returncode == 0
    shutil.rmtree(videos)
    for command in ("list", "compare", "run majority"):
        assert actbench(*command.split(), "--home", moved).returncode == 0
    shown = actbench("show", "right & #1/0", "--out", tmp_path / "a.jpg", "--home", moved)
    assert (shown.returncode, "Only its flow" in shown.stderr) == (0, True)
    np.testing.assert_array_equal(open_dataset(home=moved).videos["right & #1/0"].flow(), flow)
    assert stamps() == before
