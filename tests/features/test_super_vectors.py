"""The encodings of idt-hybrid and idt-mvsv."""

import numpy as np
import pytest

from actbench.features.codebooks import (
    HybridCodebook,
    fit_codebook,
    fit_mvsv,
    nearest_words,
    probabilistic_cca,
)


def as_bytes(values):
    return (128 + 16 * values).clip(0, 255).round().astype(np.uint8)


@pytest.fixture
def hybrid():
    samples = as_bytes(np.random.default_rng(0).normal(size=(2000, 6)))
    return HybridCodebook(**fit_codebook(samples, 3, "fv", 12, seed=0).arrays()), samples


def test_the_nearest_words_are_those_of_a_full_sort():
    points, words = np.random.default_rng(0).normal(size=(2, 30, 4)).astype(np.float32)
    squares = ((points[:, None] - words) ** 2).sum(axis=2)
    indices, distances = nearest_words(points, words, 5)
    np.testing.assert_array_equal(indices, squares.argsort(axis=1)[:, :5])
    np.testing.assert_allclose(distances, np.sort(squares, axis=1)[:, :5], atol=1e-5)


def test_a_descriptor_votes_for_its_five_nearest_words(hybrid):
    book, samples = hybrid
    votes = book.statistics(samples[:1])[:, 7]
    distances = ((book.project(samples[:1]) - book.means) ** 2).sum(axis=1)
    assert set(np.flatnonzero(votes)) == set(distances.argsort()[:5])
    assert votes.sum() == pytest.approx(1, abs=1e-5)


def test_the_hybrid_joins_two_codes_in_which_every_word_weighs_the_same(hybrid):
    book, samples = hybrid
    fisher, code = np.split(book.vector(book.statistics(samples[:500])), [12 * 6])
    for part in (fisher, code):
        lengths = np.linalg.norm(part.reshape(12, -1), axis=1)
        np.testing.assert_allclose(lengths, (1 / 24) ** 0.5, rtol=1e-5)


def two_views(rng, count):
    """Each has 8 columns, of which 4 vary. Two of those carry what both share."""
    shared = rng.normal(size=(count, 2))
    views = []
    for _ in range(2):
        view = np.zeros((count, 8))
        view[:, :2] = shared + 0.3 * rng.normal(size=(count, 2))
        view[:, 2:4] = rng.normal(size=(count, 2))
        views.append(view)
    return views


def test_probabilistic_cca_keeps_each_view_and_the_strongest_correlations():
    x, y = two_views(np.random.default_rng(0), 5000)
    covariance = np.cov(np.hstack([x[:, :4], y[:, :4]]).T)
    loadings, modelled = probabilistic_cca(covariance, first=4, shared=2)
    np.testing.assert_array_equal(modelled[:4, :4], covariance[:4, :4])
    assert np.linalg.matrix_rank(modelled[:4, 4:]) == 2
    np.testing.assert_allclose(modelled, covariance, atol=0.06)
    assert np.abs(loadings[[2, 3, 6, 7]]).max() < 0.06


def test_mvsv_puts_a_shared_shift_in_the_shared_part_and_a_private_one_outside_it():
    rng = np.random.default_rng(0)
    book = fit_mvsv(*map(as_bytes, two_views(rng, 5000)), words=1, seed=0)
    joined = np.hstack(two_views(rng, 5000))

    def latent_share(columns):
        shifted = joined.copy()
        shifted[:, columns] += 0.5
        return np.sum(book.vector(book.statistics(as_bytes(shifted)))[:2] ** 2)

    assert latent_share([0, 8]) > 3 * latent_share([2, 10])


def test_mvsv_adds_up_over_the_parts_of_a_video_and_takes_an_empty_one():
    x, y = map(as_bytes, two_views(np.random.default_rng(0), 2000))
    book = fit_mvsv(x, y, words=6, seed=0)
    rows = np.hstack([x, y])
    parts = book.statistics(rows[:700]) + book.statistics(rows[700:])
    np.testing.assert_allclose(parts, book.statistics(rows), rtol=1e-3, atol=1e-2)
    assert parts[:, 0].sum() == pytest.approx(2000, rel=1e-4)
    assert not book.vector(book.statistics(rows[:0])).any()
