"""One-against-the-rest SVMs on a precomputed kernel, with margins scaled to probabilities."""

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.simd import LANES, kernel, load, minimum, splat, total
from actbench.features.classifiers import group_folds, has_enough

_COLUMNS_PER_PRODUCT, _ROWS_IN_CACHE = 4096, 64
_MIN_SHARPNESS, _MAX_SHARPNESS = 1.0, 20.0


def _column_blocks(rows: Array) -> list[slice]:
    return [
        slice(at, at + _COLUMNS_PER_PRODUCT) for at in range(0, rows.shape[1], _COLUMNS_PER_PRODUCT)
    ]


def linear_kernel(a: Array, b: Array) -> Array:
    """In blocks, as the vectors are float16 and would not fit as anything wider."""
    gram = np.zeros((len(a), len(b)), np.float32)
    for columns in _column_blocks(a):
        left = a[:, columns].astype(np.float32)
        gram += left @ (left if b is a else b[:, columns].astype(np.float32)).T
    return gram


def primal_weights(duals: Array, vectors: Array) -> Array:
    blocks = [
        duals.astype(np.float32) @ vectors[:, c].astype(np.float32) for c in _column_blocks(vectors)
    ]
    return np.hstack(blocks)


@kernel
def _add_intersections(a: Array, b: Array, gram: Array) -> None:
    width = a.shape[1]
    for first in range(0, len(b), _ROWS_IN_CACHE):
        for i in range(len(a)):
            for j in range(first, min(first + _ROWS_IN_CACHE, len(b))):
                shared = splat(0.0)
                for at in range(0, width, LANES):
                    shared = shared + minimum(load(a, i * width + at), load(b, j * width + at))
                gram[i, j] += total(shared)


def intersection_kernel(a: Array, b: Array) -> Array:
    gram = np.zeros((len(a), len(b)), np.float32)
    for columns in _column_blocks(a):
        blocks = (rows[:, columns].astype(np.float32) for rows in (a, b))
        left, right = (
            np.ascontiguousarray(np.pad(x, ((0, 0), (0, -x.shape[1] % LANES)))) for x in blocks
        )
        _add_intersections(left, right, gram)
    return gram


def _solve(gram: Array, labels: Array, class_count: int, c: float) -> tuple[Array, Array]:
    """Duals (classes, examples) and biases. A class with no example has a bias of -inf."""
    from sklearn.svm import SVC

    duals, biases = np.zeros((class_count, len(labels))), np.full(class_count, -np.inf)
    gram = np.ascontiguousarray(gram, np.float64)
    for label in np.unique(labels):
        machine = SVC(C=c, kernel="precomputed").fit(gram, labels == label)
        duals[label, machine.support_], biases[label] = machine.dual_coef_[0], machine.intercept_[0]
    return duals, biases


def fit_svm(
    gram: Array, labels: Array, groups: Array, class_count: int, c: float, seed: int
) -> tuple[Array, Array]:
    """Duals and biases whose softmax is calibrated on held-out folds of these same examples."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    margins = np.full((len(labels), class_count), -np.inf)
    for held in group_folds(groups, seed):
        if has_enough(labels[~held]):
            duals, biases = _solve(gram[np.ix_(~held, ~held)], labels[~held], class_count, c)
            margins[held] = gram[np.ix_(held, ~held)] @ duals.T + biases
    known = np.isfinite(margins[np.arange(len(labels)), labels])

    def loss(sharpness: float) -> float:
        logs = log_softmax(sharpness * margins[known], axis=1)
        return -float(logs[np.arange(len(logs)), labels[known]].sum())

    sharpness = _MIN_SHARPNESS
    if known.any():
        sharpness = minimize_scalar(loss, bounds=(_MIN_SHARPNESS, _MAX_SHARPNESS)).x
    duals, biases = _solve(gram, labels, class_count, c)
    return sharpness * duals, sharpness * biases
