import numpy as np
import pytest
from scipy.special import softmax
from sklearn.mixture import GaussianMixture

from actbench.features import svm
from actbench.features.codebooks import Codebook, fit_codebook


@pytest.fixture
def blobs():
    random = np.random.default_rng(0)
    centres = random.uniform(40, 215, (3, 8))
    return np.uint8(centres[np.arange(3000) % 3] + random.normal(0, 4, (3000, 8)))


def test_a_bag_counts_the_nearest_words(blobs):
    book = fit_codebook(blobs, 4, "bow", 12, seed=0)
    points = (blobs[:500] - book.centre) @ book.axes
    nearest = np.linalg.norm(points[:, None] - book.means, axis=-1).argmin(axis=1)
    tally = book.statistics(blobs[:200]) + book.statistics(blobs[200:500])
    assert book.vector(tally) == pytest.approx(np.bincount(nearest, minlength=12) / 500)
    assert np.linalg.norm(points - book.means[nearest], axis=1).mean() < 8


def test_the_mixture_is_a_fixed_point_of_scikit_learns(blobs):
    book = fit_codebook(blobs, 4, "fv", 3, seed=1)
    start = {
        "means_init": book.means,
        "precisions_init": 1 / book.variances,
        "weights_init": book.weights,
    }
    theirs = GaussianMixture(3, covariance_type="diag", **start).fit(
        (blobs - book.centre) @ book.axes
    )
    assert book.means == pytest.approx(theirs.means_, abs=0.1)
    assert book.weights == pytest.approx(theirs.weights_, abs=0.03)


def test_a_fisher_vector_is_the_normalised_gradient_of_the_likelihood():
    random = np.random.default_rng(0)
    points, weights = random.integers(0, 5, (40, 2)), np.array([0.3, 0.7])
    means, deviations = random.uniform(0, 4, (2, 2)), random.uniform(1, 2, (2, 2))

    def likelihood(both):
        m, s = both[:, :2], both[:, 2:]
        densities = np.exp(-(((points[:, None] - m) / s) ** 2).sum(axis=-1) / 2) / s.prod(axis=1)
        return np.log(densities @ weights).sum()

    both, steps = np.hstack([means, deviations]), 1e-6 * np.eye(8).reshape(8, 2, 4)
    slopes = np.array([likelihood(both + step) - likelihood(both - step) for step in steps])
    scaled = (
        slopes
        * (np.hstack([deviations, deviations / np.sqrt(2)]) / np.sqrt(weights)[:, None]).ravel()
    )
    wanted = np.sign(scaled) * np.sqrt(np.abs(scaled) / np.abs(scaled).sum())
    book = Codebook(np.zeros(2, "f4"), np.eye(2, dtype="f4"), means, deviations**2, weights)
    assert book.vector(book.statistics(points)) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("encoder", ["bow", "fv"])
def test_no_descriptors_give_zeros_and_identical_samples_stay_finite(encoder):
    book = fit_codebook(same := np.full((9, 8), 7, np.uint8), 4, encoder, 100, seed=0)
    assert not book.vector(book.statistics(same[:0])).any()
    assert np.isfinite(book.vector(book.statistics(same))).all()


def test_the_kernels_across_blocks_of_columns():
    a, b = (np.random.default_rng(n).random((n, 4101)).astype(np.float16) for n in (3, 70))
    wide_a, wide_b = a.astype(float), b.astype(float)
    assert svm.linear_kernel(a, b) == pytest.approx(wide_a @ wide_b.T, rel=1e-4)
    assert svm.intersection_kernel(a, b) == pytest.approx(
        np.minimum(wide_a[:, None], wide_b).sum(axis=-1), rel=1e-4
    )


def test_the_svms_confidence_matches_its_accuracy():
    random, labels = np.random.default_rng(0), np.arange(1300) % 5
    vectors = random.normal(size=(1300, 1000)) + 4 * np.eye(5, 1000)[labels]
    gram = vectors @ vectors[:300].T / 1000
    duals, biases = svm.fit_svm(gram[:300], labels[:300], np.arange(300), 6, c=100, seed=0)
    scores = softmax(gram[300:] @ duals.T + biases, axis=1)
    accuracy = (scores.argmax(axis=1) == labels[300:]).mean()
    assert scores.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)
    assert (accuracy > 0.6, scores[:, 5].max()) == (True, 0)
