import json
import os
import shutil

import pytest

import actbench
from actbench import ActbenchError, open_dataset
from actbench.cache.zarr_array import array_faults
from actbench.datasets.manifest import find_manifest
from tests.archives import as_zip
from tests.helpers import (
    Log,
    class_folders,
    contents,
    flip_a_bit,
    prepare_from,
    shifting,
    write_video,
)
from tests.helpers import actbench as installed_command


def faults():
    return [f"{fault.kind}: {fault.text}" for fault in actbench.verify().faults]


@pytest.mark.slow
def test_every_damaged_chunk_is_named_and_only_those_are_made_again(tmp_path, workspace):
    videos = class_folders(tmp_path / "videos", each=4)
    prepare_from(workspace, videos, flow="tvl1")
    prepare_from(workspace, videos, flow="fast", encode=["xy"])
    assert faults() == []
    before = contents(workspace.cache)
    arrays = [video.flow_path for video in open_dataset().videos.values()]
    shards = [next(array.glob("c.*")) for array in arrays]
    flip_a_bit(shards[0], 20)
    flip_a_bit(shards[0], -4200)
    shards[1].unlink()
    os.truncate(shards[2], 100)
    shutil.rmtree(arrays[3])
    (arrays[4] / "zarr.json").write_text("{")
    flip_a_bit(next(workspace.cache.glob("xy-*/*/*/c.*")), -10)
    result = installed_command("verify", "mine")
    assert result.returncode == 1
    for fault in ("chunk 0 fails", "chunk 2 fails", "0 to 2) is missing", "has 100 bytes"):
        assert fault in result.stdout
    assert "8 videos, 7 faults" in result.stdout
    prepare_from(workspace, log=(log := Log()))
    assert [event for event in log.events if isinstance(event, tuple)][1:] == [
        ("flow, xy", 6),
    ]
    assert (faults(), contents(workspace.cache)) == ([], before)


@pytest.mark.parametrize("shape", [[2, 32, 48, 2], [300, 32, 48, 2], [3, 32, 47, 2]])
def test_altered_metadata_is_a_fault(tmp_path, workspace, shape):
    prepare_from(workspace, class_folders(tmp_path / "videos", each=1))
    path = open_dataset().videos["down/0"].flow_path / "zarr.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"shape": shape}))
    [fault] = array_faults(path.parent)
    assert fault.startswith("zarr.json gives the wrong")


@pytest.mark.slow
def test_every_fault_of_a_users_files_is_named(tmp_path, workspace):
    videos = class_folders(tmp_path / "videos")
    prepare_from(workspace, videos)
    (videos / "down" / "0.avi").unlink()
    os.truncate(videos / "down" / "1.avi", 7000)
    (videos / "down" / "2.avi").write_text("text")
    write_video(videos / "right" / "0.avi", shifting(3))
    write_video(videos / "right" / "new.avi", shifting(4))
    os.utime(videos / "right" / "1.avi")
    assert [fault.replace(f"{videos}/", "")[:45] for fault in faults()] == [
        "bad video: down/1.avi: the file is cut short,",
        "bad video: down/2.avi: it is not a video that",
        "changed: down/1.avi is not the file that was ",
        "changed: down/2.avi is not the file that was ",
        "changed: right/0.avi is not the file that was",
        "extra: right/new.avi is not part of mine.",
        "missing: down/0.avi has gone.",
    ]


@pytest.mark.slow
def test_a_rotten_video_is_restored_from_its_archive(tmp_path, workspace):
    (tmp_path / "a.zip").write_bytes(as_zip(contents(class_folders(tmp_path / "videos"))))
    manifest = prepare_from(workspace, tmp_path / "a.zip")
    flip_a_bit(manifest.videos[0].path, -500)
    verification = actbench.verify()
    assert not verification.passed
    assert {fault.path for fault in verification.faults} == {manifest.videos[0].path}
    assert verification.remedies[-1] == "Next: actbench.prepare('mine')"
    assert prepare_from(workspace).digest == manifest.digest
    assert faults() == []


def test_a_source_that_never_held_videos_has_not_moved(tmp_path, workspace):
    (archives := tmp_path / "archives").mkdir()
    (archives / "a.zip").write_bytes(as_zip(contents(class_folders(tmp_path / "videos", each=1))))
    prepare_from(workspace, archives, flow="none")
    assert faults() == []


@pytest.mark.slow
def test_a_lost_video_never_shrinks_a_dataset_unasked(tmp_path, workspace):
    videos = class_folders(tmp_path / "videos")
    whole = prepare_from(workspace, videos)
    (videos / "down" / "1.avi").rename(videos / "down" / "renamed.avi")
    lost = (videos / "down" / "0.avi").rename(tmp_path / "lost.avi")
    with pytest.raises(ActbenchError, match=r"1 of mine's 6 videos .* down/0\. .*partial=True"):
        prepare_from(workspace, videos)
    assert find_manifest(workspace, "mine") == whole
    assert prepare_from(workspace, partial=True).title == "mine (partial)"
    assert prepare_from(workspace).absent == ("down/0",)
    lost.rename(videos / "down" / "0.avi")
    assert prepare_from(workspace).title == "mine"
