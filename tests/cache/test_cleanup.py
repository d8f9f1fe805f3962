import pytest

from actbench import ActbenchError, open_dataset
from actbench.cache.cleanup import clean, disk_usage
from tests.archives import as_zip
from tests.helpers import (
    Log,
    actbench,
    class_folders,
    contents,
    prepare_from,
    shifting,
    write_video,
)


def sizes(workspace):
    return {(usage.summary, *usage.datasets): usage.size_bytes for usage in disk_usage(workspace)}


def total(folder):
    return sum(map(len, contents(folder).values()))


def test_clean_frees_only_what_was_named(tmp_path, workspace):
    (tmp_path / "a.zip").write_bytes(as_zip(contents(class_folders(tmp_path / "videos"))))
    prepare_from(workspace, tmp_path / "a.zip", preset="fast")
    prepare_from(workspace, preset="tvl1", encodings=["mos"])
    actbench("run", "majority")
    kept, before = [contents(workspace.runs), contents(workspace.unpacked)], sizes(workspace)
    assert sum(before.values()) == sum(
        map(total, (workspace.cache, workspace.runs, workspace.unpacked))
    )
    assert "fast flow" in actbench("list").stdout
    with pytest.raises(ActbenchError, match="name the one"):
        clean(workspace, ["mos", "flow"], None, Log())
    assert clean(workspace, ["mos"], None, Log()) == before["mos encoding of tvl1 flow", "mine"]
    assert actbench("clean", "TVL1").stdout.startswith("Freed ")
    assert total(workspace.cache) == before["fast flow", "mine"]
    assert open_dataset().preset == "fast"
    prepare_from(workspace, log=(log := Log()))
    assert "Computing" not in log.text
    clean(workspace, ["flow"], None, Log())
    assert not list(workspace.cache.iterdir())
    with pytest.raises(ActbenchError, match="actbench prepare mine"):
        open_dataset()
    assert "majority" in actbench("compare").stdout
    assert [contents(workspace.runs), contents(workspace.unpacked)] == kept


def test_flow_that_another_dataset_needs_is_kept(tmp_path, workspace):
    prepare_from(workspace, class_folders(tmp_path / "videos", each=2), name="small")
    needed = contents(workspace.cache)
    prepare_from(workspace, class_folders(tmp_path / "more", each=3), name="large")
    with pytest.raises(ActbenchError, match="--dataset"):
        clean(workspace, ["flow"], None, Log())
    clean(workspace, ["flow"], "large", Log())
    assert contents(workspace.cache) == needed
    clean(workspace, ["flow"], "small", Log())
    assert not contents(workspace.cache)


def test_unused_arrays_and_downloads(tmp_path, workspace):
    prepare_from(workspace, videos := class_folders(tmp_path / "videos"))
    old = open_dataset().videos["down/0"].flow_path
    write_video(videos / "down" / "0.avi", shifting(3))
    prepare_from(workspace)
    archive = write_video(workspace.downloads / "jhmdb" / "a.avi", shifting(3))
    wasted = total(old) + archive.stat().st_size
    assert clean(workspace, ["unused", "downloads"], None, Log()) == wasted
    assert (old.exists(), archive.exists(), len(contents(workspace.cache))) == (False, False, 12)
