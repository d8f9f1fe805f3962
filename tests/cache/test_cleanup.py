import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import actbench
from actbench import ActbenchError, open_dataset, prepare, run
from actbench.cache.staleness import vector_keys
from actbench.datasets.cleanup import disk_usage
from actbench.datasets.download.sources import Unpacked
from actbench.datasets.manifest import Origin, find_manifest
from tests.archives import as_zip
from tests.helpers import (
    ROOT,
    Log,
    class_folders,
    contents,
    prepare_from,
    shifting,
    wait_until,
    write_video,
)
from tests.helpers import actbench as installed_command


def sizes(workspace):
    return {(usage.summary, *usage.datasets): usage.size_bytes for usage in disk_usage(workspace)}


def total(folder):
    return sum(map(len, contents(folder).values()))


@pytest.mark.slow
def test_clean_frees_only_what_was_named(tmp_path, workspace):
    (tmp_path / "a.zip").write_bytes(as_zip(contents(class_folders(tmp_path / "videos"))))
    prepare_from(workspace, tmp_path / "a.zip", flow="fast")
    prepare_from(workspace, flow="tvl1", encode=["mos"])
    installed_command("run", "majority")
    kept, before = [contents(workspace.runs), contents(workspace.unpacked)], sizes(workspace)
    assert sum(before.values()) == sum(
        map(total, (workspace.cache, workspace.runs, workspace.unpacked))
    )
    assert "fast flow" in installed_command("list").stdout
    with pytest.raises(ActbenchError, match="name the one"):
        actbench.clean(["mos", "flow"])
    assert actbench.clean("mos") == before["mos encoding of tvl1 flow", "mine"]
    assert installed_command("clean", "TVL1").stdout.startswith("Freed ")
    actbench.clean("signature")
    assert total(workspace.cache) == before["fast flow", "mine"]
    assert open_dataset().preset == "fast"
    prepare_from(workspace, log=(log := Log()))
    assert "Computing" not in log.text
    actbench.clean("flow")
    assert not list(workspace.cache.iterdir())
    with pytest.raises(ActbenchError, match=r"actbench.prepare\('mine'\)"):
        open_dataset()
    assert "majority" in installed_command("compare").stdout
    assert [contents(workspace.runs), contents(workspace.unpacked)] == kept


@pytest.mark.slow
def test_flow_that_another_dataset_needs_is_kept(tmp_path, workspace):
    prepare_from(workspace, class_folders(tmp_path / "videos", each=2), name="small")
    needed = contents(workspace.cache)
    prepare_from(workspace, class_folders(tmp_path / "more", each=3), name="large")
    with pytest.raises(ActbenchError, match="with `dataset`"):
        actbench.clean("flow")
    actbench.clean(["flow", "signature"], ["large"])
    assert contents(workspace.cache) == needed
    actbench.clean("flow", ["small"])
    assert not list(workspace.cache.glob("flow-*"))


@pytest.mark.slow
def test_unused_arrays(tmp_path, workspace):
    videos = class_folders(tmp_path / "videos")
    prepare_from(workspace, videos)
    old = open_dataset().videos["down/0"].flow_path
    write_video(videos / "down" / "0.avi", shifting(3))
    prepare_from(workspace)
    wasted = sizes(workspace)["cached for no dataset, or for a finished run",]
    assert wasted >= total(old) > 0
    assert actbench.clean("unused") == wasted
    assert not old.exists()
    assert actbench.verify().passed


def put(path, text="[1, 2]"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def released(workspace):
    shutil.copytree(ROOT / "tests" / "workspaces" / "format2", workspace.root)
    return workspace


CHECKPOINT = f"mos-{'0' * 16}-split1-seed0"


def test_a_project_folder_keeps_all_of_its_own_files(released):
    root = released.root
    theirs = [
        "checkpoints/my_resnet/best.pt",
        "checkpoints/toy/best.pt",
        "checkpoints/last.ckpt",
        "downloads/clips/a.avi",
        "downloads/ucf101/UCF101.rar",
        "cache/my-features/ab/clip.zarr/zarr.json",
        "cache/imported-ad174c4d26afd20a/notes.txt",
        "datasets/coco.json",
        "imports/toy/settings.json",
        "runs/tensorboard/a/events",
    ]
    before = sizes(released)
    for name in theirs:
        put(root / name)
    assert sizes(released) == before
    ours = [
        put(root / "checkpoints" / "toy" / f"{CHECKPOINT}.pt"),
        put(root / "checkpoints" / "toy" / f"{CHECKPOINT}-fold2.unfinished"),
        put(root / "downloads" / "jhmdb" / "JHMDB_video.zip.part"),
    ]
    listed = [usage for usage in disk_usage(released) if usage.name]
    log = Log()
    freed = actbench.clean([usage.name for usage in listed] + ["unused"], progress=log)
    assert freed == sum(usage.size_bytes for usage in listed)
    assert not any(usage.name for usage in disk_usage(released))
    assert not any(path.exists() for path in ours)
    assert [name for name in theirs if not (root / name).exists()] == []
    for name in ("my_resnet", "toy/best.pt", "downloads/clips", "UCF101.rar", "my-features"):
        assert name in log.text


@pytest.mark.parametrize(
    "link", ["cache", "cache/count-616de843d266182a", "checkpoints", "checkpoints/toy"]
)
def test_nothing_is_deleted_through_a_link(released, tmp_path, link):
    put(released.checkpoints / "toy" / f"{CHECKPOINT}.pt")
    (released.datasets / "toy.json").unlink()  # so that every array is unused
    outside = (released.root / link).rename(tmp_path / "outside")
    (released.root / link).symlink_to(outside)
    before = contents(outside)
    log = Log()
    assert actbench.clean(["unused", "checkpoints"], progress=log) > 0
    assert contents(outside) == before
    assert f"behind them: {link}." in log.text


@pytest.mark.parametrize("source", [None, "downloads/jhmdb", "downloads/jhmdb/splits.zip"])
def test_a_download_goes_unless_a_dataset_is_read_from_it(released, source):
    archive = put(released.downloads / "jhmdb" / "splits.zip")
    archive.write_bytes(as_zip(contents(released.root / "videos")))
    Unpacked.make(released, "jhmdb", archive, Log())
    toy = find_manifest(released, "toy")
    replace(toy, name="jhmdb", origin=Origin()).save(released)
    if source:
        replace(toy, origin=Origin((released.root / source,))).save(released)
    actbench.clean("downloads", ["JHMDB"])
    assert archive.exists() == bool(source)


@pytest.mark.parametrize(
    ("what", "dataset", "message"),
    [
        (["count", "typo"], None, "Unknown thing"),
        ([], None, "Name what to clean"),
        ("checkpoints", [], "`dataset` is empty"),
        ("checkpoints", "", "Unknown dataset"),
    ],
)
def test_a_wrong_or_missing_name_deletes_nothing(released, what, dataset, message):
    checkpoint = put(released.checkpoints / "toy" / f"{CHECKPOINT}.pt")
    before = contents(released.cache)
    with pytest.raises(ActbenchError, match=message):
        actbench.clean(what, dataset)
    assert contents(released.cache) == before
    assert checkpoint.exists()


def test_arrays_of_any_kind_stay_while_another_dataset_uses_them(released):
    replace(find_manifest(released, "toy"), name="twin").save(released)
    shutil.copytree(released.imports / "toy", released.imports / "twin")
    before = contents(released.cache)
    log = Log()
    assert actbench.clean(["imported", "thumbnails", "fv"], ["toy"], progress=log) == 0
    assert contents(released.cache) == before
    assert "dataset='twin'" in log.text
    assert sizes(released)["imported flow", "twin"] > 0
    assert open_dataset("twin", flow="lab").videos["down/0"].flow().any()
    assert actbench.clean("imported", ["twin"]) > 0
    assert actbench.clean("fv", ["toy", "twin"]) > 0


def test_a_replaced_import_becomes_unused(released, tmp_path):
    dataset = open_dataset(flow="lab")
    actbench.clean("unused")
    old = sizes(released)["imported flow", "toy"]
    actbench.export(tmp_path / "out", dataset)
    actbench.import_flow(tmp_path / "out", 32, "lab", replace=True)
    assert sizes(released)["cached for no dataset, or for a finished run",] == old
    assert actbench.clean("unused") == old
    assert open_dataset(flow="lab").videos["down/0"].flow().any()


def test_clean_waits_for_verify(released):
    log = Log()
    cleaning = []

    class CleanMidway(Log):
        def bar(self, *arguments, **options):
            if not cleaning:
                cleaning.append(pool.submit(actbench.clean, "imported", progress=log))
                wait_until(lambda: "Waiting" in log.text, 20)
            return super().bar(*arguments, **options)

    with ThreadPoolExecutor(1) as pool:
        assert actbench.verify(progress=CleanMidway()).passed
    assert cleaning[0].result() > 0


def test_clean_waits_for_an_export(released, tmp_path):
    log = Log()
    cleaning = []

    class CleanMidway(Log):
        def note(self, message):
            if message.startswith("Writing"):
                cleaning.append(pool.submit(actbench.clean, "imported", progress=log))
                wait_until(lambda: "Waiting" in log.text, 20)

    with ThreadPoolExecutor(1) as pool:
        actbench.export(tmp_path / "out", flow="lab", progress=CleanMidway())
    assert cleaning[0].result() > 0
    assert (tmp_path / "out" / "classes.txt").exists()


@pytest.mark.slow
def test_a_finished_run_leaves_no_vectors_unless_another_command_is_running(demo, workspace):
    def vectors_after_run(seed):
        run("gbh-fv[words=2,samples=200,videos=4]", splits=1, seeds=seed, progress=False)
        return vector_keys(demo.cache)

    assert vectors_after_run(0) == set()
    with workspace.using(Log()):
        assert len(vectors_after_run(1)) == 1
    unused = sizes(workspace)["cached for no dataset, or for a finished run",]
    assert actbench.clean("unused") == unused
    assert vector_keys(demo.cache) == set()


def test_a_replaced_archives_files_are_named_and_cleaned_but_not_a_users_own(workspace, tmp_path):
    archive = tmp_path / "videos.zip"
    log = Log()
    for seed in (0, 2):
        for label in (0, 1):
            write_video(
                tmp_path / "all" / f"class{label}" / "a.avi", shifting(3, seed=seed + label)
            )
        shutil.make_archive(tmp_path / "videos", "zip", tmp_path / "all")
        dataset = prepare("zipped", archive, flow="fast", progress=log)
        if seed == 0:
            (old,) = dataset.manifest.folders
            assert "earlier archive" not in log.text
    assert "The files of 1 earlier archive are no longer used." in log.text
    (old / "notes.txt").write_text("mine")
    assert sizes(workspace)["unpacked from an earlier archive", "zipped"] > 0
    actbench.clean("unused")
    assert [path.name for path in old.rglob("*")] == ["notes.txt"]
    assert all(video.path.is_file() for video in dataset.videos.values())
