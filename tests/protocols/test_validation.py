from pathlib import Path

import pytest

from actbench.cache.video import Video
from actbench.datasets.manifest import Manifest
from actbench.datasets.official import find_official
from actbench.protocols.official import validation_split


@pytest.mark.parametrize("name", ["jhmdb", "ucf101", "hmdb51"])
def test_validation_is_cut_from_training_by_group(data, name):
    lists = find_official(name, [data / name])
    videos = [
        Video(i, lists.classes.index(lists.class_of(i)), group, Path(), i, (0, 0))
        for i, group in lists.groups.items()
    ]
    split = validation_split(Manifest(name, lists.classes, tuple(videos), lists.splits), 1)
    assert sorted(split.train + split.test) == sorted(lists.splits[0].train)
    assert 0.12 < len(split.test) / len(lists.splits[0].train) < 0.38
    held = {lists.groups[i] for i in split.test}
    assert not held & {lists.groups[i] for i in split.train}
    assert not held & {lists.groups[i] for each in lists.splits for i in each.test}
