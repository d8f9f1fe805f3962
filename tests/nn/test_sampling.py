from collections import Counter

import numpy as np
import pytest

from actbench.experiment.variants import make_entries
from actbench.flow.encodings import XY, MagnitudeOrientation
from actbench.nn.loader import Loader, TrainingDataset
from actbench.nn.recipe import Recipe
from actbench.nn.sampling import FrameSequence, ViewSampler


@pytest.fixture
def random():
    return np.random.default_rng(0)


def clip_of(items):
    def read(start, stop, transform):
        return np.stack([transform(item) if transform else item for item in items[start:stop]])

    return FrameSequence(len(items), read)


def numbered(length):
    return clip_of(np.arange(length, dtype="u1")[:, None, None, None] + np.zeros((8, 9, 2), "u1"))


def all_test_views(sampler, clip):
    samples = range(sampler.recipe.test_samples)
    return np.concatenate([sampler.test_views(clip, sample) for sample in samples])


def recipe_of(name):
    return make_entries([name])[0].parameters


def test_a_short_clip_repeats_its_flows(random):
    (view,) = ViewSampler(Recipe(), XY(), 10).training_views(numbered(4), random)
    assert view.shape == (10, 2, 96, 96)
    assert view[:, 1, 0, 0].tolist() == [0, 1, 2, 3, 0, 1, 2, 3, 0, 1]


def test_training_reaches_every_start_and_testing_spreads_over_them(random):
    sampler = ViewSampler(Recipe(input_px=32), XY(), 10)
    starts = {int(sampler.training_views(numbered(14), random)[0][0, 1, 0, 0]) for _ in range(60)}
    assert starts == set(range(5))
    tested = [view[0, 1, 0, 0] for view in all_test_views(sampler, numbered(59))]
    assert tested[::2] == tested[1::2] == [5, 15, 25, 35, 45]


def test_tsn_takes_a_snippet_from_each_third(random):
    sampler = ViewSampler(recipe_of("tsn[tiny,input=xy]"), XY(), 5)
    drawn = [sampler.training_views(numbered(13), random) for _ in range(60)]
    assert np.shape(drawn)[1:] == (3, 5, 2, 32, 32)
    starts = np.array(drawn)[:, :, 0, 1, 0, 0].T
    assert [set(segment) for segment in starts] == [{0, 1, 2}, {3, 4, 5}, {6, 7, 8}]


def window(view):
    """The top, left, height and width of a crop from a frame that holds its own coordinates."""
    rows, columns = view[0, 1].astype(int), 2 * view[0, 2].astype(int)
    return rows.min(), columns.min(), np.ptp(rows) + 1, np.ptp(columns) + 2


def test_the_papers_crops(random):
    y, x = np.mgrid[:256, :340]
    clip = clip_of(np.dstack([y, y, x // 2]).astype("u1")[None])
    sampler = ViewSampler(recipe_of("spatial[paper]"), None, 1)
    seen = {window(sampler.training_views(clip, random)[0]) for _ in range(500)}
    sides = (256, 224, 192, 168)
    assert seen == {
        (top, left, h, w)
        for i, h in enumerate(sides)
        for w in sides[max(i - 1, 0) : i + 2]
        for top, left in [
            (0, 0),
            (0, 340 - w),
            (256 - h, 0),
            (256 - h, 340 - w),
            (128 - h // 2, 170 - w // 2),
        ]
    }
    views = all_test_views(sampler, clip)
    corners = [(0, 0), (0, 116), (32, 0), (32, 116), (16, 58)]
    assert Counter(map(window, views)) == {(*corner, 224, 224): 50 for corner in corners}
    np.testing.assert_array_equal(views[1], views[0][..., ::-1])


@pytest.mark.parametrize("encoding", [XY(), MagnitudeOrientation()])
def test_a_mirrored_view_is_the_view_of_mirrored_flow(encoding, random):
    flow = random.uniform(1, 9, (10, 256, 340, 2)).astype(np.float32)
    sampler = ViewSampler(Recipe(input_px=224, test_samples=1), encoding, 10)
    _, mirrored = all_test_views(sampler, clip_of(encoding.encode(flow)))
    wanted, _ = all_test_views(
        sampler, clip_of(encoding.encode(flow[:, :, ::-1] * np.float32([-1, 1])))
    )
    assert np.abs(mirrored.astype(int) - wanted).max() <= 1


def test_leftward_motion_stays_horizontal_across_the_seam(random):
    encoding = MagnitudeOrientation()
    flow = np.stack(np.broadcast_arrays(-4, random.uniform(-0.1, 0.1, (10, 128, 170))), axis=-1)
    clip, seen = clip_of(encoding.encode(flow.astype(np.float32))), set()
    for _ in range(20):
        (view,) = ViewSampler(Recipe(), encoding, 10).training_views(clip, random)
        across = np.cos(np.radians(view[:, 1] * (360 / 255) - 180))
        assert (across < -0.99).all() or (across > 0.99).all()
        seen.add(round(across.mean()))
    assert seen == {-1, 1}


def test_statistics_are_per_channel_and_never_zero(random):
    encoded = np.full((10, 64, 64, 2), 128, np.uint8)
    encoded[::2, ..., 1] = 100
    mean, deviation = ViewSampler(Recipe(), XY(), 10).statistics([clip_of(encoded)], random)
    assert (round(mean[1]), deviation.tolist()) == (114, [1, 14])


@pytest.mark.parametrize(("balanced", "share"), [(False, 0.1), (True, 0.5)])
def test_batches_follow_the_videos_or_the_classes(balanced, share):
    labels = np.array([0] * 9 + [3])
    clips = [clip_of(np.full((1, 8, 9, 3), label, "u1")) for label in labels]
    sampler = ViewSampler(Recipe(input_px=32, balanced=balanced), None, 1)
    batches = Loader("cpu").training_batches(TrainingDataset(sampler, clips, labels, seed=0))
    views, drawn = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
    np.testing.assert_array_equal(views[:, 0, 0, 0, 0, 0], drawn)
    assert (drawn == 3).mean() == pytest.approx(share, abs=0.07 * balanced + 1e-9)
