import numpy as np

from actbench.flow.encodings import XY, MagnitudeOrientation
from actbench.streams.recipe import Recipe
from actbench.streams.sampling import FlowClip, Sampler


def clip_of(encoded):
    return FlowClip(len(encoded), lambda start, stop: encoded[start:stop])


def numbered(length):
    return clip_of(
        np.arange(length, dtype=np.uint8)[:, None, None, None] + np.zeros((8, 9, 2), "u1")
    )


def test_a_short_clip_repeats_its_flows():
    view = Sampler(Recipe(), XY()).training_view(numbered(4), np.random.default_rng(0))
    assert view.shape == (10, 96, 96, 2)
    assert view[:, 0, 0, 1].tolist() == [0, 1, 2, 3, 0, 1, 2, 3, 0, 1]


def test_training_reaches_every_start_and_testing_spreads_over_them():
    sampler, random = Sampler(Recipe(input_px=32), XY()), np.random.default_rng(0)
    starts = {int(sampler.training_view(numbered(14), random)[0, 0, 0, 1]) for _ in range(60)}
    assert starts == set(range(5))
    assert [view[0, 0, 0, 1] for view in sampler.test_views(numbered(59))] == [
        5,
        15,
        25,
        35,
        45,
    ] * 2


def test_leftward_motion_stays_horizontal_across_the_seam():
    encoding, random = MagnitudeOrientation(), np.random.default_rng(0)
    flow = np.stack(np.broadcast_arrays(-4, random.uniform(-0.1, 0.1, (10, 128, 170))), axis=-1)
    clip = clip_of(encoding.encode(flow.astype(np.float32)))
    seen = set()
    for _ in range(20):
        angles = Sampler(Recipe(), encoding).training_view(clip, random)[..., 1] * (360 / 255) - 180
        across = np.cos(np.radians(angles))
        assert (across < -0.99).all() or (across > 0.99).all()
        seen.add(round(across.mean()))
    assert seen == {-1, 1}


def test_statistics_are_per_channel_and_never_zero():
    encoded = np.full((10, 64, 64, 2), 128, np.uint8)
    encoded[::2, ..., 1] = 100
    sampler = Sampler(Recipe(), XY())
    mean, deviation = sampler.statistics([clip_of(encoded)], np.random.default_rng(0))
    assert (round(mean[1]), deviation.tolist()) == (114, [1, 14])
