"""The papers' lists of UCF101 and HMDB51, and the classes that Kinetics lacks."""

import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

import actbench
from actbench import ActbenchError
from actbench.cache.video import Video
from actbench.datasets import paper_lists
from actbench.datasets.dataset import Dataset
from actbench.datasets.manifest import Manifest
from actbench.datasets.official import find_official
from actbench.datasets.spec import load_papers
from actbench.protocols.registry import get_protocol
from tests.helpers import compared, run_methods
from tests.protocols.speeds import ByName


@pytest.fixture(autouse=True)
def _no_web(serve, monkeypatch):
    monkeypatch.setattr(paper_lists, "HOST", serve({}).url)


def whole(workspace, data, name, folders):
    """A dataset with all the videos of its official lists, and no files."""
    lists = find_official(name, [data / name])
    videos = tuple(
        Video(each, lists.classes.index(lists.class_of(each)), group, Path(), each, (0, 0), 9)
        for each, group in lists.groups.items()
    )
    manifest = Manifest(name, lists.classes, videos, lists.splits, folders, preset="none")
    return Dataset(workspace, manifest)


def listed(path):
    return {line.rpartition(".avi")[0] for line in path.read_text().splitlines()}


@pytest.mark.parametrize(
    ("name", "short", "base", "held_out", "held_out_videos", "unseen"),
    [("ucf101", "ucf", 51, 21, 2745, 31), ("hmdb51", "hmdb", 26, 10, 1292, 22)],
)
def test_the_splits_are_the_papers(
    workspace, data, name, short, base, held_out, held_out_videos, unseen
):
    dataset = whole(workspace, data, name, (data / "protocols",))
    theirs = data / "protocols" / "ViFi-CLIP" / "datasets_splits"

    def stems(ids):
        return {each.partition("/")[2] for each in ids}

    for k in (2, 4, 8, 16):
        protocol = get_protocol(f"few-shot[k={k}]")
        assert list(protocol.split_numbers(dataset)) == [1]
        (fold,) = protocol.split(dataset, 1).folds
        assert set(Counter(dataset.videos[each].label for each in fold.train).values()) == {k}
        assert stems(fold.train) == listed(theirs / f"{short}_splits/train1_few_shot_{k}.txt")
        assert stems(fold.test) == listed(theirs / f"{short}_splits/val1.txt")
    assert len(get_protocol("few-shot[k=3]").split_numbers(dataset)) == 9
    assert len(get_protocol("few-shot[k=4,lists=drawn]").split_numbers(dataset)) == 9

    protocol = get_protocol("base-to-novel")
    assert list(protocol.split_numbers(dataset)) == [1, 2, 3]
    theirs = theirs / "base2novel_splits" / f"{short}_splits"
    for draw in (1, 2, 3):
        split = protocol.split(dataset, draw)
        assert stems(split.folds[0].train) == listed(theirs / f"fs_base_s{draw}_train.txt")
    assert len(split.candidates(0, 0)) == base
    on_base = {each for each in split.test_ids if each.partition("/")[0] in split.classes[:base]}
    assert stems(on_base) == listed(theirs / "base_val.txt")
    assert stems(set(split.test_ids) - on_base) == listed(theirs / "novel_val.txt")

    classes = get_protocol("episodes[count=1]").split(dataset, 1).classes
    assert (len(classes), len(dataset.only(classes).videos)) == (held_out, held_out_videos)
    assert len(set(load_papers(name).not_in_kinetics) & set(dataset.classes)) == unseen


def test_a_list_is_fetched_once_and_only_with_its_checksum(workspace, data, serve, monkeypatch):
    dataset = whole(workspace, data, "hmdb51", ())
    protocol = get_protocol("few-shot[k=2]")
    path = data / "protocols/ViFi-CLIP/datasets_splits/hmdb_splits/train1_few_shot_2.txt"
    monkeypatch.setattr(paper_lists, "HOST", serve({path.name: path.read_bytes()[1:]}).url)
    with pytest.raises(ActbenchError, match=r"wrong checksum\.\nPut a copy at .*`source`"):
        protocol.split(dataset, 1)
    mirror = serve({path.name: path.read_bytes()})
    monkeypatch.setenv("ACTBENCH_MIRROR", mirror.url)
    assert protocol.split(dataset, 1) == protocol.split(dataset, 1)
    assert len(mirror.requests) == 1


def test_a_list_with_a_test_video_is_refused(workspace, data):
    dataset = whole(workspace, data, "hmdb51", (data / "protocols",))
    swapped = replace(dataset.manifest, splits=dataset.manifest.splits[::-1])
    with pytest.raises(ActbenchError, match="that split 1 does not train on"):
        get_protocol("few-shot[k=2]").split(Dataset(workspace, swapped), 1)


@pytest.mark.slow
def test_zero_shot_after_kinetics_is_marked_and_scored_on_the_other_classes(
    workspace, data, tmp_path
):
    lists = data / "jhmdb" / "splits"
    sample = tmp_path / "sample"
    for path in sorted((data / "jhmdb" / "videos").glob("*/*.avi"))[::10]:
        (sample / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, sample / path.parent.name)
    dataset = actbench.prepare("jhmdb", [sample, lists], flow="none", partial=True, progress=False)
    run_methods(dataset, ByName)
    comparison = compared(workspace)
    (row,) = comparison.to_dict()["leaderboard"]
    tested = Counter(each.partition("/")[0] for each in dataset.splits[1].test)
    unseen = load_papers("jhmdb").not_in_kinetics
    assert tested["climb_stairs"]
    assert row["top1"] == tested["brush_hair"] / tested.total()
    assert row["top1_outside_kinetics"] == tested["climb_stairs"] / sum(tested[n] for n in unseen)
    assert "by-name (seen Kinetics)" in comparison.to_markdown()
    assert any("the 10 classes that Kinetics lacks" in note for note in comparison.notes)
