"""Caches from the releases that had two decoders, imitated by arrays made from wrong frames."""

import json
import shutil
from dataclasses import replace

import av
import numpy as np
import pytest

import actbench
from actbench import ActbenchError, load_results, open_dataset, run
from actbench._utils.files import file_stamp, hash_file
from actbench.cache.builder import build
from actbench.cache.store import Cache
from actbench.cache.video import Video
from actbench.cache.zarr_array import write_array
from actbench.datasets.manifest import find_manifest
from actbench.errors import InputError
from actbench.migrations.misread import Inspector
from actbench.representations.frames import Jpegs
from actbench.representations.thumbnails import Thumbnails
from actbench.video.decoder import Decoder
from tests.helpers import ROOT, Log, class_folders, contents, prepare_from, shifting
from tests.videos import HLG, INTERLACED, encode_streams, encode_video

WORKSPACES = ROOT / "tests" / "workspaces"
MOVING = shifting(4)
LARGE = shifting(2, shape=(272, 288))
DEFAULT = av.stream.Disposition.default


def interlaced(path, frames=MOVING):
    return encode_video(path, frames, encoder=INTERLACED)


FILES = {
    "plain": lambda path: encode_video(path, MOVING),
    "turned": lambda path: encode_video(path, MOVING, rotation=90),
    "mirrored": lambda path: encode_video(path, MOVING, mirror=True),
    "interlaced": interlaced,
    "static": lambda path: interlaced(path, np.stack([np.full((48, 64), 200, np.uint8)] * 4)),
    "small hdr": lambda path: encode_video(path, MOVING, tags=HLG),
    "large hdr": lambda path: encode_video(path, LARGE, tags=HLG),
    "first stream": lambda path: encode_streams(path, (MOVING, DEFAULT), (MOVING[:2], 0)),
    "second stream": lambda path: encode_streams(path, (MOVING[:2], 0), (MOVING, DEFAULT)),
}


def jpegs(frames):
    return [Jpegs().convert(np.dstack([frame] * 3)) for frame in frames]


BLANK = np.zeros_like(MOVING)
ARRAYS = {
    "zero flow": ("flow", np.zeros((3, 48, 64, 2), np.int16)),
    "flow": ("flow", np.full((3, 48, 64, 2), 96, np.int16)),
    "rgb": ("rgb", jpegs(MOVING)),
    "blank rgb": ("rgb", jpegs(BLANK)),
    "frozen rgb": ("rgb", jpegs(MOVING[[0, 1, 1, 1]])),
    "darker rgb": ("rgb", jpegs(MOVING // 10 * 9)),
    "thumbnails": ("thumbnails", list(map(Thumbnails.at(8).convert, MOVING))),
    "blank thumbnails": ("thumbnails", np.zeros((4, 8, 8), np.uint8)),
    "embeddings": ("embeddings", np.eye(3, dtype=np.float32)),
    "equal embeddings": ("embeddings", np.ones((3, 3), np.float32)),
    "zero sample": ("sample", np.zeros((1, 64), np.uint8)),
}


@pytest.fixture(scope="module")
def decoder():
    return Decoder()


def store(path, items, opaque=False):
    shutil.rmtree(path, ignore_errors=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_array(path, items, {}, opaque)


@pytest.mark.parametrize(
    ("file", "array", "cause"),
    [
        ("interlaced", "zero flow", "blank"),
        ("interlaced", "blank rgb", "blank"),
        ("interlaced", "frozen rgb", "blank"),
        ("interlaced", "blank thumbnails", "another picture"),
        ("interlaced", "equal embeddings", "blank"),
        ("interlaced", "zero sample", "blank"),
        ("interlaced", "flow", None),
        ("interlaced", "rgb", None),
        ("interlaced", "thumbnails", None),
        ("interlaced", "embeddings", None),
        ("static", "zero flow", None),
        ("static", "equal embeddings", None),
        ("static", "blank rgb", "another picture"),
        ("plain", "rgb", None),
        ("plain", "darker rgb", "another picture"),
        ("turned", "flow", None),
        ("mirrored", "flow", "mirrored"),
        ("small hdr", "flow", None),
        ("large hdr", "flow", "colours"),
        ("first stream", "flow", None),
        ("second stream", "flow", "another stream"),
    ],
)
def test_only_a_misread_video_is_found(tmp_path, workspace, decoder, file, array, cause):
    path = FILES[file](tmp_path / "a.mp4")
    video = Video("a", 0, "a", path, hash_file(path), file_stamp(path))
    cache = Cache(workspace)
    kind, items = ARRAYS[array]
    store(cache.path_of(f"{kind}-0", video.sha256), items, opaque=kind in ("rgb", "sample"))
    found = Inspector(cache).inspect(video, decoder)
    if cause:
        assert cause in found.cause
        assert found.frames == len(list(decoder.frames(path)))
    else:
        assert found is None


@pytest.mark.parametrize(("opencv", "is_misread"), [("4.13.0.92", True), ("5.1.0.95", False)])
def test_runs_tell_when_the_arrays_are_gone(tmp_path, workspace, decoder, opencv, is_misread):
    path = interlaced(tmp_path / "a.mp4", LARGE)
    video = Video("a", 0, "a", path, hash_file(path), file_stamp(path))
    shutil.copytree(WORKSPACES / "format1" / "runs", workspace.runs)
    record_path = next(workspace.runs.rglob("run.json"))
    record = json.loads(record_path.read_text())
    record["provenance"]["packages"]["opencv-contrib-python-headless"] = opencv
    record_path.write_text(json.dumps(record))
    assert bool(Inspector(Cache(workspace)).inspect(video, decoder)) == is_misread


def forget_the_review(workspace):
    (workspace.datasets / ".misread.json").unlink()


@pytest.mark.slow
def test_blank_arrays_are_rebuilt_and_outdate_the_runs_of_every_dataset(tmp_path, workspace):
    folder = class_folders(tmp_path / "videos")
    interlaced(folder / "down" / "blank.mp4")
    first = prepare_from(workspace, folder, name="first", flow="fast")
    second = prepare_from(workspace, folder, name="second", flow="fast")
    dataset = open_dataset("first")
    build(dataset.cache, [Jpegs()], first.videos, Log())
    video = dataset.videos["down/blank"]
    right_flow = video.flow()
    store(video.flow_path, ARRAYS["zero flow"][1])
    forget_the_review(workspace)
    sound = {
        path: file_stamp(path)
        for path in workspace.cache.rglob("zarr.json")
        if video.sha256 not in str(path)
    }

    before = contents(workspace.root)
    [fault] = actbench.verify("first").faults
    assert "misread down/blank" in fault.text
    assert contents(workspace.root) == before

    log = Log()
    repaired = prepare_from(workspace, name="first", log=log)
    assert "misread 1 video: down/blank" in log.text
    np.testing.assert_array_equal(video.flow(), right_flow)
    assert not dataset.cache.has(Jpegs(), video.sha256)
    assert {path: file_stamp(path) for path in sound} == sound
    assert repaired.digest != first.digest
    assert find_manifest(workspace, "second").digest != second.digest

    assert actbench.verify("first").passed
    stamp = file_stamp(video.flow_path / "zarr.json")
    assert prepare_from(workspace, name="first").digest == repaired.digest
    assert open_dataset("second").manifest.digest == repaired.digest
    assert file_stamp(video.flow_path / "zarr.json") == stamp


def stored_files(workspace):
    """Every file but the locks, and the record of what has been checked."""
    return {
        path: data
        for path, data in contents(workspace.root).items()
        if path.parts[0] != ".actbench-staging" and path.name != ".misread.json"
    }


@pytest.mark.parametrize("name", sorted(path.name for path in WORKSPACES.glob("*/")))
def test_reading_a_released_workspace_changes_no_file(workspace, name):
    shutil.copytree(WORKSPACES / name, workspace.root)
    before = stored_files(workspace)
    for path in workspace.datasets.glob("[!.]*.json"):
        assert open_dataset(path.stem).videos
        if (workspace.runs / path.stem).exists():
            assert load_results(path.stem).compare().tables
    assert stored_files(workspace) == before


@pytest.mark.slow
def test_only_prepare_deletes_the_arrays_of_a_misread_video(tmp_path, workspace):
    folder = class_folders(tmp_path / "videos")
    interlaced(folder / "down" / "blank.mp4")
    prepare_from(workspace, folder, flow="dis")
    run(["majority", "length"], progress=False)
    video = open_dataset().videos["down/blank"]
    right_flow = video.flow()
    store(video.flow_path, ARRAYS["zero flow"][1])
    imports = [
        workspace.cache / f"imported-{n}" / video.sha256[:2] / video.flow_path.name for n in (3, 2)
    ]
    for path, length in zip(imports, (3, 2), strict=True):
        store(path, ARRAYS["flow"][1][:length])
    forget_the_review(workspace)
    before = stored_files(workspace)

    refusal = r"misread 1 video: down/blank.*actbench.prepare\('mine'\)"
    with pytest.raises(ActbenchError, match=refusal):
        open_dataset()
    with pytest.raises(ActbenchError, match=refusal):
        run("majority", progress=False)
    folder.rename(tmp_path / "away")  # the mark holds without the file
    with pytest.raises(ActbenchError, match=refusal):
        open_dataset()
    (tmp_path / "away").rename(folder)
    assert load_results().compare().tables
    assert [fault.kind for fault in actbench.verify().faults] == ["misread"]
    assert stored_files(workspace) == before

    prepare_from(workspace)
    np.testing.assert_array_equal(open_dataset().videos["down/blank"].flow(), right_flow)
    assert [path.exists() for path in imports] == [True, False]


@pytest.mark.slow
def test_a_wrong_count_is_refused_and_corrected_once_the_file_is_within_reach(tmp_path, workspace):
    folder = class_folders(tmp_path / "videos")
    path = FILES["second stream"](folder / "down" / "two.mp4")
    manifest = prepare_from(workspace, folder, flow="none")
    miscounted = [replace(v, frames=2) if v.path == path else v for v in manifest.videos]
    replace(manifest, videos=tuple(miscounted)).save(workspace)
    forget_the_review(workspace)
    folder.rename(tmp_path / "away")
    assert open_dataset().manifest.digest == manifest.digest
    (tmp_path / "away").rename(folder)
    with pytest.raises(ActbenchError, match="misread 1 video: down/two"):
        open_dataset()
    prepare_from(workspace)
    dataset = open_dataset()
    assert dataset.videos["down/two"].frames == 4
    assert dataset.manifest.digest != manifest.digest


@pytest.mark.slow
def test_half_a_file_that_passed_for_whole_is_now_a_bad_video(tmp_path, workspace):
    folder = class_folders(tmp_path / "videos")
    path = encode_video(folder / "down" / "half.flv", shifting(20), "flv")
    manifest = prepare_from(workspace, folder, flow="none")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    halved = {"sha256": hash_file(path), "stamp": file_stamp(path), "frames": 10}
    videos = [replace(v, **halved) if v.path == path else v for v in manifest.videos]
    replace(manifest, videos=tuple(videos)).save(workspace)
    forget_the_review(workspace)
    with pytest.raises(ActbenchError, match=r"actbench.prepare\('mine'\)"):
        open_dataset()
    with pytest.raises(InputError, match=r"half\.flv: the file is cut short"):
        prepare_from(workspace)
    prepare_from(workspace, skip_bad=True)
    assert len(open_dataset().videos) == 6


@pytest.mark.slow
def test_zero_flow_that_cannot_be_checked_is_refused(tmp_path, workspace):
    folder = class_folders(tmp_path / "videos")
    prepare_from(workspace, folder, flow="dis")
    flow_path = open_dataset().videos["down/0"].flow_path
    forget_the_review(workspace)
    folder.rename(tmp_path / "away")
    open_dataset()
    store(flow_path, ARRAYS["zero flow"][1])
    with pytest.raises(InputError, match=r"zero flow for down/0.*source='DIR'"):
        open_dataset()
