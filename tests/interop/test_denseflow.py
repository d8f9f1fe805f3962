import runpy
import shutil
import unicodedata
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from actbench import ActbenchError, open_dataset, read_frames
from actbench._utils.records import digest
from actbench.api.interop import export, import_flow
from actbench.cache.builder import build
from actbench.datasets.dataset import Dataset
from actbench.datasets.manifest import Split
from actbench.interop import denseflow, flow_folders
from actbench.representations.imported import FlowFiles, ImportedFlow, ImportRecord
from actbench.workspace import Workspace
from tests.helpers import (
    Log,
    actbench,
    class_folders,
    contents,
    distance,
    prepare_from,
    run_methods,
)


@pytest.fixture
def dataset(workspace, tmp_path):
    prepare_from(workspace, class_folders(tmp_path / "videos", ("down", "#to the right"), frames=6))
    return open_dataset()


@pytest.fixture
def frames(dataset, tmp_path):
    export(tmp_path / "out", dataset)
    return tmp_path / "out" / "rawframes"


def lines_of(path):
    return [line.split(" ") for line in Path(path).read_text().splitlines()]


def opens(folder, template, index):
    arguments = [("x", index), ("y", index)] if "flow" in template else [(index,)]
    paths = [Path(folder, template.format(*each)) for each in arguments]
    return all(path.exists() and cv2.imread(str(path)) is not None for path in paths)


@pytest.mark.slow
@pytest.mark.parametrize("start", [0, 1])
def test_every_index_that_the_lists_allow_opens_and_the_next_does_not(dataset, tmp_path, start):
    result = actbench("export", out := tmp_path / "it's", "--start-index", start)
    assert result.returncode == 0, result.stderr
    settings, spans = runpy.run_path(str(out / "mmaction2_datasets.py")), []
    for each in (
        settings[f"{kind}_{part}"] for kind in ("rgb", "flow") for part in ("train", "val")
    ):
        for split in "123":
            for name, count, _ in lines_of(each["ann_file"].replace("split_1", f"split_{split}")):
                indices = range(each["start_index"], each["start_index"] + int(count))
                spans.append(
                    (f"{each['data_prefix']['img']}/{name}", each["filename_tmpl"], indices)
                )
    for kind, template in (("rgb", "img_{:05d}.jpg"), ("flow", "flow_{}_{:05d}.jpg")):
        for path in (out / "tsn").glob(f"*_{kind}.txt"):
            spans += [
                (name, template, range(1, int(count) + 1)) for name, count, _ in lines_of(path)
            ]
    assert len(spans) == 2 * 2 * 3 * 6
    for folder, template, indices in spans:
        assert [opens(folder, template, i) for i in (*indices, indices.stop)] == [True] * len(
            indices
        ) + [False]
    labels = [int(line[2]) for line in lines_of(settings["rgb_val"]["ann_file"])]
    assert labels == [dataset.videos[each].label for each in dataset.splits[1].test]


@pytest.mark.slow
def test_the_files_hold_the_frames_and_the_xy_encoding(demo, tmp_path):
    folders = export(out := tmp_path / "out", demo)
    video, folder = demo.videos["fall/scene03"], out / "rawframes" / "fall" / "scene03"
    assert folders[video.id] == folder
    picture = cv2.imread(str(folder / "img_00004.jpg"))[..., ::-1]
    assert np.abs((picture - read_frames(video.path)[4].astype(int)) @ [0.3, 0.59, 0.11]).mean() < 2
    planes = [cv2.imread(str(folder / f"flow_{axis}_00004.jpg"), -1) for axis in "xy"]
    assert np.abs(np.dstack(planes) - video.encoded("xy")[4].astype(int)).mean() < 0.3
    each = runpy.run_path(str(out / "mmaction2_datasets.py"))["videos_val"]
    listed = [Path(each["data_prefix"]["video"], name) for name, _ in lines_of(each["ann_file"])]
    assert listed == [demo.videos[each].path for each in demo.splits[1].test]


@pytest.mark.slow
def test_an_export_resumes_and_never_mixes_with_other_files(dataset, frames, tmp_path):
    before = contents(frames.parent)
    shutil.rmtree(frames / "down" / "1")
    export(frames.parent, dataset)
    assert contents(frames.parent) == before
    with pytest.raises(ActbenchError, match="other videos or settings"):
        export(frames.parent, dataset, bound=32)
    with pytest.raises(ActbenchError, match="not an empty folder"):
        export(tmp_path / "videos", dataset)


@pytest.mark.slow
@pytest.mark.parametrize(("start", "bound"), [(0, 32), (1, 20)])
def test_flow_comes_back_into_a_workspace_that_computed_none(dataset, tmp_path, start, bound):
    export(tmp_path / "out", bound=bound, start_index=start)
    (tmp_path / "out" / "rawframes" / "down" / "0" / "notes.txt").touch()
    shutil.copytree(
        tmp_path / "out" / "rawframes" / "down" / "0",
        tmp_path / "out" / "rawframes" / "down" / "other",
    )
    prepare_from(Workspace(home := tmp_path / "bare"), tmp_path / "videos", flow="none")
    result = actbench(
        "import",
        "flow",
        tmp_path / "out" / "rawframes",
        "--bound",
        bound,
        "--name",
        "lab",
        "--home",
        home,
    )
    assert f"counted from {start}" in result.stderr
    assert "--flow lab" in result.stdout
    assert "down/0/notes.txt" in result.stderr
    assert "down/other" in result.stderr
    imported = open_dataset(home=home)
    for video in dataset.videos.values():
        assert distance(imported.videos[video.id].flow(), video.flow()) < bound / 200
    assert not list((home / "cache").glob("flow-*"))
    if start:
        (run,) = run_methods(imported, "mos[tiny,epochs=1,batch=2]")
        assert run.record.name.startswith("mos[tiny,flow=lab,")
        assert "imported flow" in actbench("predict", "mos", video.path, "--home", home).stderr
        assert actbench("verify", "--home", home).returncode == 0
        assert actbench("clean", "imported", "--home", home).returncode == 0
        assert open_dataset(home=home).preset == "tvl1"


@pytest.mark.slow
def test_gaps_are_named_and_nothing_is_imported(dataset, frames, workspace):
    for name in ("0/flow_y_00002", "0/flow_y_00003", "1/flow_x_00000", "1/flow_y_00000"):
        (frames / "down" / f"{name}.jpg").unlink()
    shutil.rmtree(frames / "down" / "2")
    with pytest.raises(ActbenchError) as caught:
        import_flow(frames, 20, "lab", pad=True)
    for gap in ("down/0 lacks flow_y 2-3.", "down/1 lacks flow_x 0.", "down/2 has no folder"):
        assert gap in str(caught.value)
    assert not workspace.imports.exists()


@pytest.mark.slow
def test_a_short_folder_a_cut_file_and_a_taken_name(dataset, frames):
    def take(bound=20, pad=True):
        import_flow(frames, bound, "lab", dataset, pad=pad)

    for axis in "xy":
        (frames / "down" / "0" / f"flow_{axis}_00004.jpg").unlink()
    with pytest.raises(ActbenchError, match="pad=True"):
        take(pad=False)
    whole = (path := frames / "down" / "1" / "flow_x_00001.jpg").read_bytes()
    path.write_bytes(whole[:-30])
    with pytest.raises(ActbenchError, match=r"flow_x_00001\.jpg cannot be read"):
        take()
    path.write_bytes(whole)
    take()
    flow = open_dataset(flow="lab").videos["down/0"].flow()
    assert (len(flow), np.median(flow[..., 0])) == (5, 0)
    np.testing.assert_array_equal(flow[3], flow[4])
    with pytest.raises(ActbenchError, match="other flow named lab"):
        take(bound=32)


def relabelled(dataset, labels):
    """Return the dataset with one video in each of these classes, each with the stem 0."""
    videos = tuple(
        replace(video, id=f"{name}/0", label=label)
        for label, (name, video) in enumerate(zip(labels, dataset.manifest.videos, strict=False))
    )
    ids = tuple(video.id for video in videos)
    splits = (Split(train=ids[:1], test=ids[1:]),)
    manifest = replace(dataset.manifest, classes=tuple(labels), videos=videos, splits=splits)
    return Dataset(dataset.cache.workspace, manifest)


def take_in(dataset, folder, replace=False):
    return import_flow(folder, 20, "Lab", dataset, replace=replace)


@pytest.mark.slow
@pytest.mark.parametrize(
    "labels",
    [
        ["/m/0down", "..", "C:\\x", "../../up", "nul", "dot."],
        ["Run", "run", "caf\u00e9", "cafe\u0301", "a b", f"a_b-{digest('a b')[:6]}"],
        ["a\nb", "a\rb", "a\u2028b", "a\x85b", "\u00e9" * 300, "a\0?"],
    ],
)
def test_any_label_gets_its_own_folder_and_line_and_comes_back(dataset, tmp_path, labels):
    dataset = relabelled(dataset, labels)
    out = tmp_path / "deep" / "down" / "out"
    denseflow.export(dataset, out, 20, 0, Log())
    assert all(path.parts[:2] == ("down", "out") for path in contents(tmp_path / "deep"))
    assert len((out / "classes.txt").read_text(encoding="utf-8").splitlines()) == len(labels)
    lines = [
        line.split()
        for part in ("train", "val")
        for line in (out / f"mine_{part}_split_1_rawframes.txt").read_text("utf-8").splitlines()
    ]
    assert [int(label) for _, _, label in lines] == list(range(len(labels)))
    names = [name for name, _, _ in lines]
    folded = {unicodedata.normalize("NFC", name).lower() for name in names}
    assert len(folded) == len(labels)
    assert folded.isdisjoint(["nul/0", "dot./0"])
    assert set("".join(names)).isdisjoint(":?\\")
    assert {out / "rawframes" / name for name in names} == set(out.glob("rawframes/*/*"))
    flow_folders.import_flow(dataset, out, "lab", 20, pad=False, replace=False, reporter=Log())
    imported = Dataset(dataset.cache.workspace, dataset.manifest, "lab")
    for video in dataset.videos.values():
        assert distance(imported.videos[video.id].flow(), video.flow()) < 0.1


@pytest.mark.slow
def test_folders_that_the_first_release_named_are_imported(dataset, tmp_path):
    folders = {
        "push/pull/0": f"push/pull_0-{digest('pull/0')[:6]}",
        "a: b/0": f"a:_b-{digest('a: b')[:6]}/0",
        "c:d/0": "c:d/0",
    }
    dataset = relabelled(dataset, [video_id.removesuffix("/0") for video_id in folders])
    for video_id, folder in denseflow.export(dataset, tmp_path / "new", 20, 0, Log()).items():
        shutil.copytree(folder, tmp_path / "old" / folders[video_id])
    flow_folders.import_flow(dataset, tmp_path / "old", "lab", 20, False, False, Log())
    imported = Dataset(dataset.cache.workspace, dataset.manifest, "lab")
    for video in dataset.videos.values():
        assert distance(imported.videos[video.id].flow(), video.flow()) < 0.1


@pytest.mark.slow
def test_exporting_again_keeps_an_edited_file(dataset, frames):
    settings = frames.parent / "mmaction2_datasets.py"
    written = settings.read_text()
    settings.write_text(written + "pipeline = []\n")
    export(frames.parent, dataset)
    assert settings.read_text() == written
    assert list(contents(frames.parent / "previous-1")) == [Path(settings.name)]
    assert "pipeline = []" in (frames.parent / "previous-1" / settings.name).read_text()


def swap_axes_keeping_sizes(folder):
    """Pad a folder's files of flow to one size, and return a function that swaps x and y."""
    paths = sorted(folder.glob("flow_*"))
    files = [path.read_bytes().ljust(5000, b"\0") for path in paths]
    for path, data in zip(paths, files, strict=True):
        path.write_bytes(data)

    def swap():
        half = len(files) // 2
        for path, data in zip(paths, files[half:] + files[:half], strict=True):
            path.write_bytes(data)

    return swap


def import_by_sizes(dataset, frames):
    """Store an import as the first release did, under a digest of its files' sizes."""
    files = {}
    digests = []
    for video in dataset.videos.values():
        (folder,) = frames.glob(video.id.replace(" ", "_").replace("/", "*/"))
        patterns = ("flow_x_{:05}.jpg", "flow_y_{:05}.jpg")
        files[video.path, video.reading] = FlowFiles(folder, patterns, range(5), 5)
        paths = sorted(folder.glob("flow_*"))
        sizes = [(path.name[5], int(path.stem[7:]), path.stat().st_size) for path in paths]
        digests.append((video.sha256, digest(sizes)))
    flow = ImportedFlow(20.0, digest(sorted(digests)), files)
    build(dataset.cache, [flow], dataset.manifest.videos, Log())
    ImportRecord(20.0, flow.files_digest).save(dataset.cache.workspace, dataset.name, "lab")
    return open_dataset(flow="lab")


@pytest.mark.slow
@pytest.mark.parametrize("first_import", [take_in, import_by_sizes])
def test_replace_takes_new_files_of_the_same_sizes(dataset, frames, first_import):
    swap = swap_axes_keeping_sizes(frames / "down" / "0")
    first = first_import(dataset, frames)
    before = first.videos["down/0"].flow()
    assert take_in(dataset, frames, replace=True).flow.key == first.flow.key
    shutil.rmtree(first.videos["down/1"].flow_path)
    assert take_in(dataset, frames).flow.key == first.flow.key
    assert first.videos["down/1"].flow_path.exists()
    swap()
    with pytest.raises(ActbenchError, match="replace=True"):
        take_in(dataset, frames)
    after = take_in(dataset, frames, replace=True).videos["down/0"].flow()
    np.testing.assert_array_equal(after, before[..., ::-1])


def test_export_refuses_a_dataset_that_has_changed(dataset, tmp_path):
    dataset.videos["down/0"].path.unlink()
    with pytest.raises(ActbenchError, match=r"actbench.prepare\W+mine"):
        export(tmp_path / "out")
    assert not (tmp_path / "out").exists()
