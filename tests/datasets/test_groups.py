"""Source groups that are found, for datasets that give none."""

import json
import shutil
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import pytest

import actbench
from actbench import ActbenchError, open_dataset
from actbench.cache.video import Video
from actbench.datasets.groups import find_groups
from actbench.datasets.leaks import find_leaks, group_notes, source_in_name, suspected_leaks
from actbench.datasets.official import find_official
from actbench.representations.thumbnails import make_signature, signature_frames
from tests.helpers import Log, prepare_from, write_video


def film(scene, actor, frames=10, grey=False):
    """Return RGB frames of a square that takes the actor's own path across the scene's wall."""
    random = np.random.default_rng(scene)
    tints = random.uniform(50, 205, 3) + random.normal(0, 25, (2, 3, 3))
    shapes = cv2.resize(random.normal(0, 35, (9, 12)), (64, 48))
    wall = (cv2.resize(tints, (64, 48)) + shapes[..., None]).clip(0, 255).astype(np.uint8)
    if grey:
        wall = wall[..., [1, 1, 1]]
    path = np.linspace(*np.random.default_rng([1, actor]).uniform(0, (40, 56), (2, 2)), frames)
    pictures = np.stack([wall] * frames)
    for picture, (top, left) in zip(pictures, path.astype(int), strict=True):
        picture[top : top + 8, left : left + 8] = 255
    return pictures


def together(groups):
    """Return the sets of ids that share a group."""
    members = defaultdict(set)
    for video_id, group in groups.items():
        members[group].add(video_id)
    return {frozenset(ids) for ids in members.values() if len(ids) > 1}


def found_in(clips, classes=2):
    videos = [
        Video(name, number % classes, name, Path(name), name, (0, 0))
        for number, name in enumerate(clips)
    ]

    def signature(video):
        clip = clips[video.id]
        return np.stack(make_signature([clip[n] for n in signature_frames(len(clip))]))

    return find_groups(videos, signature)


def groups_of(manifest):
    return together({video.id: video.group for video in manifest.videos})


@pytest.mark.parametrize("name", ["ucf101", "hmdb51"])
def test_names_give_the_sources_of_the_official_lists(data, name):
    groups = find_official(name, [data / name]).groups
    found = {each: source_in_name(f"{each.partition('/')[2]}.avi") for each in groups}
    assert together(found) == together(groups)
    assert None not in found.values()


@pytest.mark.parametrize("name", ["clip_001.mp4", "v_1.avi", "day1_wave_a.mov", "g01_c01.avi"])
def test_other_names_give_no_source(name):
    assert source_in_name(name) is None


COPIES = {
    "another actor": lambda grey: film(0, 99, grey=grey),
    "trimmed": lambda grey: film(0, 0, grey=grey)[4:],
    "mirrored": lambda grey: film(0, 0, grey=grey)[:, :, ::-1],
    "rescaled": lambda grey: [cv2.resize(f, (150, 80)) for f in film(0, 0, grey=grey)],
    "letterboxed": lambda grey: np.pad(film(0, 0, grey=grey), [(0, 0), (9, 9), (0, 0), (0, 0)]),
    "faded to grey": lambda grey: film(0, 0, grey=True) // 2 + 40,
}


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("kind", COPIES)
def test_a_copy_joins_its_original_and_nothing_else(kind, grey):
    clips = {str(scene): film(scene, scene, grey=grey) for scene in range(12)}
    found = found_in(clips | {"copy": COPIES[kind](grey)})
    assert together(found.groups) == {frozenset(["0", "copy"])}


def test_blank_videos_are_not_one_source():
    clips = {str(scene): film(scene, scene) for scene in range(6)}
    clips |= {f"blank{level}": np.full((4, 48, 64, 3), level, np.uint8) for level in (0, 5, 200)}
    assert together(found_in(clips).groups) == set()


def test_large_scenes_stay_whole_past_one_leaf_of_the_search():
    clips = {f"{n // 40}-{n}": film(n // 40, n, frames=5) for n in range(320)}
    wanted = together({name: name.partition("-")[0] for name in clips})
    assert together(found_in(clips, classes=3).groups) == wanted


@pytest.mark.parametrize("cameras", [1, 2], ids=["one camera", "a camera a class"])
def test_under_a_fixed_camera_only_copies_are_grouped(cameras):
    clips = {str(actor): film(actor % cameras, actor) for actor in range(24)}
    found = found_in(clips | {"copy": [cv2.resize(frame, (96, 72)) for frame in clips["0"]]})
    assert together(found.groups) == {frozenset(["0", "copy"])}
    assert found.fixed_camera_videos == 25


@pytest.fixture
def videos(tmp_path):
    """Two classes of four scenes. Scenes 0 and 4 have a second clip, in another codec."""
    for scene in range(8):
        write_video(tmp_path / f"videos/{'ab'[scene // 4]}/{scene}.avi", film(scene, scene))
    write_video(tmp_path / "videos/a/more.avi", film(0, 20), "XVID")
    write_video(tmp_path / "videos/b/more.avi", film(4, 21), "XVID")
    return tmp_path / "videos"


SIBLINGS = {frozenset(["a/0", "a/more"]), frozenset(["b/4", "b/more"])}


@pytest.mark.slow
def test_prepare_keeps_sources_in_one_fold_and_pays_only_for_new_videos(workspace, videos):
    (videos / "a/bad.avi").touch()
    log = Log()
    first = prepare_from(workspace, videos, flow="none", skip_bad=True, log=log)
    assert groups_of(first) == SIBLINGS
    for split in first.splits:
        assert all(ids <= set(split.test) or ids <= set(split.train) for ids in SIBLINGS)
    assert "8 source groups of 10 videos came from their content" in log.text
    assert "incomplete" in log.text
    assert prepare_from(workspace) == first

    shutil.copy(videos / "a/1.avi", videos / "b/twin.avi")
    write_video(videos / "a/v_Wave_g01_c01.avi", film(30, 30))
    write_video(videos / "a/v_Wave_g01_c02.avi", film(31, 31))
    log = Log()
    second = prepare_from(workspace, log=log)
    assert ("count, signature", 2) in log.events
    assert "one video with different labels: a/1, b/twin." in log.text
    assert second.group_source == "names and content"
    assert groups_of(second) - SIBLINGS == {
        frozenset(["a/1", "b/twin"]),
        frozenset(["a/v_Wave_g01_c01", "a/v_Wave_g01_c02"]),
    }


@pytest.mark.slow
def test_a_users_split_stands_against_a_guess_and_their_groups_win(tmp_path, workspace, videos):
    labels = tmp_path / "labels.csv"

    def prepare_with(header, group=""):
        rows = [header]
        for number, path in enumerate(sorted(videos.glob("*/*"))):
            side = "test" if path.stem in ("more", "v_Wave_g01_c02") else "train"
            name = path.parent.name
            rows.append(f"{name}/{path.name},{name},{side}{group.format(number)}")
        labels.write_text("\n".join(rows))
        return prepare_from(workspace, videos, labels=labels, flow="none")

    guessed = prepare_with("video,label,split")
    assert guessed.splits[0].test == ("a/more", "b/more")
    assert list(find_leaks(guessed, 1)) == []
    assert {frozenset(v.id for v in pair) for pair in suspected_leaks(guessed, 1)} == SIBLINGS
    assert "2 of 2 test videos seem to share a source" in group_notes(guessed)[-1]

    write_video(videos / "a/v_Wave_g01_c01.avi", film(30, 30))
    write_video(videos / "a/v_Wave_g01_c02.avi", film(31, 31))
    [leak] = find_leaks(prepare_with("video,label,split"), 1)
    assert leak.endswith("whose names give one source, Wave/g01.")

    given = prepare_with("video,label,split,group", group=",p{}")
    assert groups_of(given) == set()
    assert list(find_leaks(given, 1)) == []
    assert group_notes(given) == []


@pytest.mark.slow
def test_shards_find_the_same_groups_and_nothing_opens_before_that(workspace, videos):
    def shard(text):
        return prepare_from(workspace, videos, flow="none", shard=text)

    assert shard("1/2") is None
    with pytest.raises(ActbenchError, match="has not finished"):
        open_dataset()
    assert groups_of(shard("2/2")) == SIBLINGS


@pytest.mark.slow
def test_a_format_1_dataset_without_groups_opens_warns_and_regroups(workspace, tmp_path):
    for clip in range(6):
        write_video(tmp_path / f"videos/a/v_A_g0{clip // 2}_c0{clip}.avi", film(clip, clip))
    prepare_from(workspace, tmp_path / "videos", flow="none")
    path = workspace.datasets / "mine.json"
    record = json.loads(path.read_text()) | {"format": 1}
    for later in list(record)[list(record).index("pending_flows") :]:
        del record[later]
    for video in record["videos"]:
        video["group"] = video["id"]
    ids = [video["id"] for video in record["videos"]]
    record["splits"] = [
        {"train": sorted({*ids} - {*ids[k::3]}), "test": ids[k::3]} for k in range(3)
    ]
    path.write_text(json.dumps(record))

    old = open_dataset().manifest
    assert groups_of(old) == set()
    [note] = group_notes(old)
    assert "File names show that for 6 test videos. Run `actbench.prepare('mine')`" in note
    assert {fault.kind for fault in actbench.verify().faults} == {"no groups"}
    assert len(groups_of(prepare_from(workspace))) == 3
    assert actbench.verify().passed
