"""The classifiers on embeddings, against scikit-learn's."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from actbench import ActbenchError
from actbench.features.classifiers import cross_validate_c, fit_logistic, knn_predict_proba


def blobs(classes, each, size=40, spread=1.0):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(classes), each)
    centres = rng.normal(size=(classes, size))
    features = 3 + centres[labels] + spread * rng.normal(size=(len(labels), size))
    return features, labels, 3 + rng.normal(size=(9, size))


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("c", [0.01, 10])
@pytest.mark.parametrize(("classes", "each"), [(5, 1), (5, 5), (2, 3), (2, 60), (6, 20)])
def test_logistic_regression_is_scikit_learns_at_any_size(classes, each, c):
    features, labels, queries = blobs(classes, each)
    features[:, 0] = 0.1
    tolerance = 1e-10 if classes**2 * each <= 200 else 1e-4  # the large ones are not solved exactly
    penalty = {"alpha": 1 / c} if "alpha" in LogisticRegression().get_params() else {"C": c}
    regression = LogisticRegression(**penalty, tol=tolerance, max_iter=9999)
    peer = make_pipeline(StandardScaler(), regression)
    ours = fit_logistic(features, labels + 1, classes + 2, c).predict_proba(queries)
    np.testing.assert_allclose(
        ours[:, 1:-1], peer.fit(features, labels).predict_proba(queries), atol=1e-4
    )
    assert not ours[:, [0, -1]].any()


def test_examples_that_are_all_alike_give_the_shares_of_the_classes():
    model = fit_logistic(np.ones((4, 3)), np.array([0, 1, 1, 1]), 2, 1e6)
    np.testing.assert_allclose(model.predict_proba(np.ones((1, 3))), [[0.25, 0.75]], atol=1e-4)


def test_the_penalty_is_not_fooled_by_clips_of_one_source():
    sources, labels, _ = blobs(2, 15, spread=100)  # the labels are as good as random
    features, labels = np.repeat(sources, 3, axis=0), np.repeat(labels, 3)
    assert cross_validate_c(features, labels, np.arange(90) // 3, 2) <= 0.01
    assert cross_validate_c(features, labels, np.arange(90), 2) == 100
    with pytest.raises(ActbenchError, match="from 2 sources"):
        cross_validate_c(features, labels, labels, 2)


@pytest.mark.parametrize("each", [1, 10])
def test_the_vote_of_the_neighbours(each):
    features, labels, queries = blobs(5, each)
    peer = KNeighborsClassifier(
        min(20, len(labels)), metric="cosine", weights=lambda gap: np.exp((1 - gap) / 0.07)
    )
    ours = knn_predict_proba(queries, features, labels, 5, neighbours=20, temperature=0.07)
    np.testing.assert_allclose(ours, peer.fit(features, labels).predict_proba(queries))
