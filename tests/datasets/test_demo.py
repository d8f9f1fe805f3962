from collections import defaultdict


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
