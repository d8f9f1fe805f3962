"""Real videos in other tools' layouts, from `prepare` on."""

import contextlib
import shutil

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import actbench
from actbench import open_dataset
from actbench.cli.main import app
from actbench.datasets.manifest import find_manifest
from actbench.errors import InputError
from actbench.runs.store import load_runs
from tests.helpers import Log, class_folders, prepare_from, shifting
from tests.videos import encode_video

QUICK = {"flow": "none", "workers": 1}


def write_frames(folder, frames):
    folder.mkdir(parents=True)
    for index, frame in enumerate(frames, 1):
        Image.fromarray(frame).save(folder / f"{index}.png")


def write_gif(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, duration=40)


@pytest.mark.parametrize(
    ("suffix", "write"), [("", write_frames), (".gif", write_gif), (".ts", encode_video)]
)
def test_frames_gifs_and_transport_streams_give_their_motion(tmp_path, workspace, suffix, write):
    for name, shift in (("right", (2, 0)), ("down", (0, 2))):
        write(tmp_path / "data" / name / f"clip{suffix}", shifting(11, shift))
    prepare_from(workspace, tmp_path / "data", flow="dis", workers=1)
    videos = open_dataset().videos
    assert [video.frames for video in videos.values()] == [11, 11]
    medians = [np.median(video.flow(), axis=(0, 1, 2)) for video in videos.values()]
    np.testing.assert_allclose(medians, [(0, 2), (2, 0)], atol=0.2)
    assert not actbench.verify(progress=False).faults


@pytest.mark.slow
def test_a_frame_that_is_changed_or_lost_is_noticed(tmp_path, workspace):
    for seed, name in enumerate(["a/1", "b/2"]):
        write_frames(tmp_path / "data" / name, shifting(3, seed=seed))
    prepare_from(workspace, tmp_path / "data", **QUICK)
    assert not actbench.verify(progress=False).faults
    (tmp_path / "data/a/1/3.png").unlink()
    with pytest.raises(InputError, match="a/1: it has changed"):
        actbench.run("majority", progress=False)
    assert [video.frames for video in prepare_from(workspace).videos] == [2, 3]


def three_lists(folder, **numbers):
    for side, number in numbers.items():
        (folder / f"{side}.txt").write_text(f"down/{number}.avi 1\nright/{number}.avi 0\n")
    (folder / "names.txt").write_text("right\ndown\n")
    labels = [folder / f"{side}.txt" for side in numbers]
    return class_folders(folder / "videos"), {"labels": labels, "classes": folder / "names.txt"}


def test_lists_and_classes_are_remembered_and_watched(tmp_path, workspace):
    videos, files = three_lists(tmp_path, train=0, val=1, test=2)
    manifest = prepare_from(workspace, videos, **files, **QUICK)
    assert manifest.classes == ("right", "down")
    assert prepare_from(workspace) == manifest == find_manifest(workspace, "mine")
    (tmp_path / "val.txt").write_text("down/1.avi 1\n")
    (tmp_path / "train.txt").write_text("down/0.avi 1\nright/0.avi 0\nright/1.avi 0")
    with pytest.raises(InputError, match="right/1 is now among the training videos"):
        actbench.run("majority", progress=False)


def test_metadata_that_comes_later_does_not_relabel_a_prepared_dataset(tmp_path, workspace):
    videos = class_folders(tmp_path / "videos", each=1)
    first = prepare_from(workspace, videos, **QUICK)
    (videos / "metadata.csv").write_text("file_name,label\ndown/0.avi,x\nright/0.avi,y")
    log = Log()
    assert prepare_from(workspace, videos, log=log).digest == first.digest
    assert "metadata.csv, use `labels`" in log.text
    assert prepare_from(workspace, videos, name="new", **QUICK).classes == ("x", "y")
    assert prepare_from(workspace, name="new").classes == ("x", "y")


@pytest.mark.slow
@pytest.mark.parametrize("has_validation", [False, True])
def test_prepare_reads_what_export_writes(tmp_path, workspace, has_validation):
    videos, files = three_lists(tmp_path, train=0, val=1, test=2)
    if not has_validation:
        videos = class_folders(tmp_path / "other", classes=("10", "2"))
        files = {}
    first = prepare_from(workspace, videos, name="test7", flow="dis", workers=1, **files)
    actbench.export(tmp_path / "out", progress=False)

    def described(manifest):
        videos = {video.id: (video.label, video.frames) for video in manifest.videos}
        return manifest.classes, videos, manifest.splits

    assert described(prepare_from(workspace, tmp_path / "out", **QUICK)) == described(first)
    for source, pattern in [
        (videos, "*_videos.txt"),
        (tmp_path / "out/rawframes", "*_rawframes_flow.txt"),
        (tmp_path / "out", "tsn/*_flow.txt"),
    ]:
        lists = list((tmp_path / "out").glob(pattern))
        files = {"labels": lists, "classes": tmp_path / "out/classes.txt"}
        manifest = prepare_from(workspace, source, name="again", **files, **QUICK)
        assert described(manifest) == described(first)


def test_a_copy_across_the_validation_side_is_named(tmp_path, workspace):
    videos, files = three_lists(tmp_path, train=0, val=1, test=2)
    shutil.copy(tmp_path / "videos/down/2.avi", tmp_path / "videos/down/1.avi")
    log = Log()
    prepare_from(workspace, videos, log=log, **files, **QUICK)
    leak = "Split 1 validates on down/1 and tests on down/2, the same bytes."
    assert leak in log.text
    assert [fault.text for fault in actbench.verify(progress=False).faults] == [leak]
    with pytest.raises(InputError, match=leak):
        actbench.run("majority", protocol="validation")


def test_a_validation_side_is_scored_by_its_protocol_and_never_trained_on(tmp_path, workspace):
    three_lists(tmp_path, train=0, val=1, test=2)
    command = ["prepare", "mine", "--flow", "none", "--workers", "1", "--from", "videos"]
    command += ["--labels", "train.txt", "--labels", "val.txt", "--labels", "test.txt"]
    with contextlib.chdir(tmp_path):
        assert CliRunner().invoke(app, [*command, "--classes", "names.txt"]).exit_code == 0
    for protocol in ("official", "validation"):
        actbench.run("majority", protocol=protocol, progress=False)
    records = [run.record for run in load_runs(workspace, "mine")]
    assert {record.training_ids for record in records} == {("down/0", "right/0")}
    assert {record.ids for record in records} == {("down/1", "right/1"), ("down/2", "right/2")}
