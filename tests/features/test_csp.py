import numpy as np
import pytest

from actbench.features import csp
from actbench.representations.thumbnails import direction_histogram, pool_over_time


def two_classes(channels=12, clips=20, frames=50):
    """Mixed sources, of which each class has one stronger."""
    random, labels = np.random.default_rng(0), np.arange(clips) % 2
    mixing = random.normal(size=(channels, channels))
    sources = random.normal(size=(clips, frames, channels))
    sources[np.arange(clips), :, labels] *= 4
    return [csp.normalise(source @ mixing) for source in sources], labels, mixing


def fitted(signals, labels, shrinkage, q):
    ((first, second),) = csp.contrasts(signals, labels)
    return csp.spatial_filters(csp.shrink(first, shrinkage), csp.shrink(second, shrinkage), q)


def cosines(a, b):
    return np.abs((a * b).sum(axis=-1)) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


@pytest.mark.parametrize("shrinkage", [0.001, 0.5])
def test_filters_agree_with_mne(shrinkage):
    from mne.decoding import CSP

    signals, labels, _ = two_classes()
    theirs = CSP(6, reg=shrinkage, cov_est="epoch", component_order="alternate")
    theirs.fit(np.transpose(signals, (0, 2, 1)).astype(float), labels)
    alternating = fitted(signals, labels, shrinkage, 3)[0].swapaxes(0, 1).reshape(6, -1)
    assert cosines(alternating, theirs.filters_[:6]) == pytest.approx(1, abs=1e-6)


def test_patterns_recover_the_sources():
    signals, labels, mixing = two_classes(frames=400)
    assert cosines(fitted(signals, labels, 0, 1)[1][:, 0], mixing[:2]).min() > 0.99


@pytest.mark.parametrize("shrinkage", [0, 0.5])
@pytest.mark.parametrize("fault", ["constant", "copied", "few frames", "static", "all static"])
def test_features_stay_finite(fault, shrinkage):
    clips = np.random.default_rng(0).integers(0, 256, (6, 3 if fault == "few frames" else 30, 40))
    if fault == "constant":
        clips[..., :20] = 7
    if fault == "copied":
        clips[..., :20] = clips[..., 20:]
    if "static" in fault:
        clips[: None if "all" in fault else 1] = clips[0, 0]
    signals = [csp.normalise(clip) for clip in clips]
    filters, _ = fitted(signals, np.arange(6) % 2, shrinkage, 3)
    features = np.stack([csp.extract_features(signal, filters, "more") for signal in signals])
    assert features.shape == (6, 24)
    assert np.isfinite(features).all()


def test_features_are_log_variance_minimum_maximum_and_iqr():
    signal = np.array([[-2.0], [-1], [0], [1], [2]])
    assert csp.extract_features(signal, np.array([[3.0]]), True) == pytest.approx(
        [np.log(18), -6, 6, 6]
    )


def test_each_class_is_set_against_the_rest():
    signals = [np.eye(3)[[label]] for label in (0, 0, 1, 2)]
    (own, rest), *others = csp.contrasts(signals, np.array([0, 0, 1, 2]))
    assert (own.diagonal().tolist(), rest.diagonal().tolist(), len(others)) == (
        [1, 0, 0],
        [0, 0.5, 0.5],
        2,
    )


def test_pixels_come_from_the_whole_frame_or_equally_from_each_cell():
    variances = np.arange(25.0).reshape(5, 5)
    assert csp.select_pixels(variances, 1, 4).tolist() == [21, 22, 23, 24]
    assert csp.select_pixels(variances, 2, 4).tolist() == [12, 14, 22, 24]


def test_directions_are_weighted_by_magnitude_and_spans_share_a_flow():
    flow = np.array([[2, 0.1], [0, 3], [-1, -0.001], [-1, 0.001], [0, 0]])
    assert direction_histogram(flow) == pytest.approx([2, 0, 3, 0, 2, 0, 0, 0], abs=0.01)
    assert 3 * pool_over_time(np.eye(3), 2) == pytest.approx([1, 0.5, 0, 0, 0.5, 1])
    assert pool_over_time(np.zeros((1, 8)), 10).tolist() == [0] * 80


def test_a_sum_of_squares_does_not_tell_how_often_frames_were_repeated():
    rng = np.random.default_rng(0)
    clip = rng.integers(256, size=(20, 6))
    filters = rng.normal(size=(2, 2, 6))

    def gap(power):
        short, padded = (
            csp.extract_features(csp.normalise(signal, centre=False), filters, power=power)
            for signal in (clip, clip.repeat(5, axis=0))
        )
        return short - padded

    np.testing.assert_allclose(gap("sum"), 0, atol=1e-5)
    np.testing.assert_allclose(gap("variance"), np.log(5), atol=1e-4)


def test_three_extra_features_are_of_all_the_filtered_values():
    signal = np.array([[0.0, 4], [1, 5], [2, 6], [3, 7]])
    features = csp.extract_features(signal, np.array([[[2.0, 0]], [[0, 1]]]), "three")
    np.testing.assert_allclose(features[2:], [0, 7, 3.5])
