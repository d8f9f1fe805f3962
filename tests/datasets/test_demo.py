from collections import defaultdict

import pytest

import actbench
from actbench.errors import InputError
from tests.helpers import class_folders, contents, prepare_from


def test_a_scene_has_one_length_every_class_and_one_side_of_a_split(demo):
    scenes = defaultdict(list)
    for video in demo.videos.values():
        scenes[video.group].append(video)
    assert len(scenes) == 12
    for videos in scenes.values():
        assert len({video.frames for video in videos}) == 1
        assert sorted(video.label for video in videos) == list(range(len(demo.classes)))
        for split in demo.splits.values():
            assert len({video.id in split.test for video in videos}) == 1


def test_the_users_files_are_not_overwritten(workspace):
    own = workspace.root / "videos/demo/fall/scene00.avi"
    own.parent.mkdir(parents=True)
    own.write_bytes(b"mine")
    with pytest.raises(InputError, match=r"not actbench's.*`home`"):
        actbench.demo()
    assert list(contents(workspace.root).values()) == [b"mine"]


def test_the_users_dataset_of_that_name_is_not_replaced(tmp_path, workspace):
    prepare_from(workspace, class_folders(tmp_path / "videos"), name="demo", flow="none")
    with pytest.raises(InputError, match="of your own named demo"):
        actbench.demo()
