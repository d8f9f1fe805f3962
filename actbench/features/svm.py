"""One-against-the-rest SVMs on a precomputed kernel, with margins scaled to probabilities."""

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.simd import LANES, kernel, load, minimum, splat, total
from actbench.features.classifiers import LinearClassifier, can_fit_classifier, group_folds

_COLUMNS_PER_PRODUCT = 4096
_ROWS_IN_CACHE = 64
_MIN_INVERSE_TEMPERATURE = 1.0
_MAX_INVERSE_TEMPERATURE = 20.0


def _column_blocks(rows: Array) -> list[slice]:
    return [
        slice(at, at + _COLUMNS_PER_PRODUCT) for at in range(0, rows.shape[1], _COLUMNS_PER_PRODUCT)
    ]


def linear_kernel(a: Array, b: Array) -> Array:
    """Return `a @ b.T`. It works in blocks, as the float16 vectors would not fit as float32."""
    gram = np.zeros((len(a), len(b)), np.float32)
    for columns in _column_blocks(a):
        left = a[:, columns].astype(np.float32)
        right = left if b is a else b[:, columns].astype(np.float32)
        gram += left @ right.T
    return gram


def primal_weights(duals: Array, vectors: Array) -> Array:
    """Return a linear SVM's weights (classes, features), from its duals (classes, examples)."""
    blocks = [
        duals.astype(np.float32) @ vectors[:, c].astype(np.float32) for c in _column_blocks(vectors)
    ]
    return np.hstack(blocks)


@kernel
def _add_intersections(a: Array, b: Array, gram: Array) -> None:
    """Add to `gram` the sum of the minima of each row of `a` and each row of `b`."""
    width = a.shape[1]
    for first in range(0, len(b), _ROWS_IN_CACHE):
        for i in range(len(a)):
            for j in range(first, min(first + _ROWS_IN_CACHE, len(b))):
                shared = splat(0.0)
                for at in range(0, width, LANES):
                    shared = shared + minimum(load(a, i * width + at), load(b, j * width + at))
                gram[i, j] += total(shared)


def _padded(rows: Array) -> Array:
    """Return the rows as contiguous float32, with zeros up to a whole number of SIMD vectors."""
    padding = -rows.shape[1] % LANES
    return np.ascontiguousarray(np.pad(rows.astype(np.float32), ((0, 0), (0, padding))))


def intersection_kernel(a: Array, b: Array) -> Array:
    """Return the histogram intersection of each row of `a` with each row of `b`."""
    gram = np.zeros((len(a), len(b)), np.float32)
    for columns in _column_blocks(a):
        _add_intersections(_padded(a[:, columns]), _padded(b[:, columns]), gram)
    return gram


def _solve(gram: Array, labels: Array, class_count: int, c: float) -> tuple[Array, Array]:
    """Return duals (classes, examples) and biases. A class with no example has a bias of -inf."""
    from sklearn.svm import SVC

    duals = np.zeros((class_count, len(labels)))
    biases = np.full(class_count, -np.inf)
    gram = np.ascontiguousarray(gram, np.float64)
    for label in np.unique(labels):
        svc = SVC(C=c, kernel="precomputed").fit(gram, labels == label)
        duals[label, svc.support_] = svc.dual_coef_[0]
        biases[label] = svc.intercept_[0]
    return duals, biases


def fit_svm(
    gram: Array, labels: Array, groups: Array, class_count: int, c: float, seed: int
) -> tuple[Array, Array]:
    """Return duals and biases, scaled so that the softmax of the margins is calibrated.

    `gram` is the kernel (examples, examples). The scale is fitted on held-out folds of these same
    examples, which keep each of `groups` whole.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    margins = np.full((len(labels), class_count), -np.inf)
    for held_out in group_folds(groups, seed):
        if can_fit_classifier(labels[~held_out]):
            duals, biases = _solve(
                gram[np.ix_(~held_out, ~held_out)], labels[~held_out], class_count, c
            )
            margins[held_out] = gram[np.ix_(held_out, ~held_out)] @ duals.T + biases
    known = np.isfinite(margins[np.arange(len(labels)), labels])

    def loss(inverse_temperature: float) -> float:
        logs = log_softmax(inverse_temperature * margins[known], axis=1)
        return -float(logs[np.arange(len(logs)), labels[known]].sum())

    inverse_temperature = _MIN_INVERSE_TEMPERATURE
    if known.any():
        inverse_temperature = minimize_scalar(
            loss, bounds=(_MIN_INVERSE_TEMPERATURE, _MAX_INVERSE_TEMPERATURE)
        ).x
    duals, biases = _solve(gram, labels, class_count, c)
    return inverse_temperature * duals, inverse_temperature * biases


def fit_linear_svm(
    features: Array, labels: Array, groups: Array, class_count: int, c: float, seed: int
) -> LinearClassifier:
    """Return the calibrated linear SVM of features (examples, features)."""
    duals, biases = fit_svm(linear_kernel(features, features), labels, groups, class_count, c, seed)
    return LinearClassifier(primal_weights(duals, features), biases)
