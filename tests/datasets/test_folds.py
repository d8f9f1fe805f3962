from collections import Counter
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from actbench.cache.video import Video
from actbench.datasets.folds import make_folds
from actbench.datasets.official import find_official


def video(name, label, group=None, content=None):
    return Video(str(name), label, str(group or name), Path(), str(content or name), (0, 0))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 30), st.integers(1, 60))), st.randoms())
def test_each_video_is_tested_once_and_nothing_straddles(rows, random):
    videos = [video(number, *row) for number, row in enumerate(rows)]
    folds = make_folds(videos)
    assert sorted(i for fold in folds for i in fold.test) == sorted(v.id for v in videos)
    for fold in folds:
        train, test = ([videos[int(i)] for i in side] for side in (fold.train, fold.test))
        assert len(train) + len(test) == len(videos)
        assert not {v.group for v in train} & {v.group for v in test}
        assert not {v.sha256 for v in train} & {v.sha256 for v in test}
    assert make_folds(random.sample(videos, len(videos))) == folds


@given(st.lists(st.integers(0, 4)))
def test_ungrouped_classes_are_dealt_evenly(labels):
    folds = make_folds([video(f"{label}/{n}", label) for n, label in enumerate(labels)])
    for label in set(labels):
        counts = [sum(i.startswith(f"{label}/") for i in fold.test) for fold in folds]
        assert max(counts) - min(counts) <= 1


def test_real_groups_that_span_classes_stay_stratified(data):
    lists = find_official("hmdb51", [data / "hmdb51"])
    videos = [video(i, lists.classes.index(lists.class_of(i)), g) for i, g in lists.groups.items()]
    sizes = Counter(map(lists.class_of, lists.groups))
    for fold in make_folds(videos):
        tested = Counter(map(lists.class_of, fold.test))
        errors = sorted(abs(tested[name] / size - 1 / 3) for name, size in sizes.items())
        assert errors[-3] < 0.02
        assert errors[-1] <= 62 / 143 - 1 / 3  # one source gives 62 of swing_baseball's clips


def test_folds_are_the_same_in_every_release():
    videos = [video(n, n % 2) for n in range(1, 10)]
    assert ["".join(fold.test) for fold in make_folds(videos)] == ["127", "456", "389"]
    assert make_folds(videos, seed=1) != make_folds(videos)
