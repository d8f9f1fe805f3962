"""Logistic regression on standardised features, and the choice of its penalty."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from actbench._utils.arrays import Array, softmax
from actbench.errors import InputError

PENALTY_GRID = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)  # of C, from the strongest penalty

_PENALTY_FOLDS = 5
_MAX_NEWTON_UNKNOWNS = 200  # past this, scikit-learn's L-BFGS is faster
_MAX_NEWTON_STEPS = 100
_NEWTON_TOLERANCE = 1e-9  # of the fall in loss that a step promises, relative to the loss


@dataclass(frozen=True)
class LinearClassifier:
    """Weights (classes, features) and biases (classes,) for features that are not standardised."""

    weights: Array
    biases: Array

    def probabilities(self, features: Array) -> Array:
        """Return (examples, classes). A class that had no training example gets 0."""
        return softmax(features @ self.weights.T + self.biases)


def _fit_lbfgs(features: Array, labels: Array, c: float) -> tuple[Array, Array]:
    from sklearn.linear_model import LogisticRegression

    # C is the weight of every example. Its own argument has another name from scikit-learn 1.10.
    weights = np.full(len(labels), c)
    # NumPy and SciPy each have a pool of threads, and the two would take turns to spin.
    with threadpool_limits(1):
        model = LogisticRegression(max_iter=2000).fit(features, labels, sample_weight=weights)
    if len(model.coef_) == 1:  # with two classes, only the second has a row
        return np.pad(model.coef_, ((1, 0), (0, 0))), np.pad(model.intercept_, (1, 0))
    return model.coef_, model.intercept_


def _fit_newton(features: Array, labels: Array, c: float) -> tuple[Array, Array]:
    """Return the optimum that `_fit_lbfgs` seeks, in far less time if there are few examples.

    The weights lie in the span of the examples, so there are few unknowns, however many features.
    """
    class_count = labels.max() + 1
    if class_count == 2:
        c /= 2  # scikit-learn's single row has twice the penalty of two opposite ones
    eigenvalues, vectors = np.linalg.eigh(features @ features.T)
    kept = eigenvalues > 1e-10 * max(eigenvalues[-1], 1)
    lengths = np.sqrt(eigenvalues[kept])
    design = np.column_stack([vectors[:, kept] * lengths, np.ones(len(labels))])
    size = design.shape[1]
    penalty = np.append(np.full(size - 1, 1 / c), 0.0)  # the bias has none
    targets = np.eye(class_count)[labels]
    # The loss ignores a shift of all biases, so the Hessian is given curvature in that direction.
    is_bias = np.tile(penalty == 0, class_count)
    constant = np.diag(np.tile(penalty, class_count)) + np.outer(is_bias, is_bias)

    def evaluate(unknowns: Array) -> tuple[float, Array]:
        probabilities = softmax(design @ unknowns.T)
        likelihoods = np.maximum(probabilities[targets > 0], 1e-300)
        return (penalty * unknowns**2).sum() / 2 - np.log(likelihoods).sum(), probabilities

    unknowns = np.zeros((class_count, size))
    loss, probabilities = evaluate(unknowns)
    for _ in range(_MAX_NEWTON_STEPS):
        gradient = (probabilities - targets).T @ design + penalty * unknowns
        weighted = probabilities[:, :, None] * design[:, None, :]
        flat = weighted.reshape(len(labels), -1)
        hessian = constant - flat.T @ flat
        for label in range(class_count):
            block = slice(label * size, (label + 1) * size)
            hessian[block, block] += weighted[:, label].T @ design
        step = np.linalg.solve(hessian, gradient.ravel()).reshape(unknowns.shape)
        promised = float(np.vdot(step, gradient))
        if promised <= _NEWTON_TOLERANCE * loss:
            break
        for rate in 0.5 ** np.arange(30):
            new_loss, probabilities = evaluate(unknowns - rate * step)
            if new_loss <= loss - 1e-4 * rate * promised:
                break
        unknowns -= rate * step
        loss = new_loss
    return unknowns[:, :-1] @ (vectors[:, kept] / lengths).T @ features, unknowns[:, -1]


def fit_logistic(features: Array, labels: Array, class_count: int, c: float) -> LinearClassifier:
    """Return scikit-learn's `LogisticRegression(C=c)` on standardised features.

    Args:
        features: (examples, features).
        labels: From 0 to `class_count` - 1. Two classes at least must be among them.
        class_count: How many classes it scores.
        c: The inverse strength of the L2 penalty.
    """
    features = features.astype(np.float64)
    mean = features.mean(axis=0)
    deviation = features.std(axis=0)
    scale = np.where(deviation > 1e-12 * np.abs(mean), deviation, 1)
    present, numbers = np.unique(labels, return_inverse=True)
    is_small = len(labels) * len(present) <= _MAX_NEWTON_UNKNOWNS
    rows, intercepts = (_fit_newton if is_small else _fit_lbfgs)(
        (features - mean) / scale, numbers, c
    )
    weights = np.zeros((class_count, features.shape[1]))
    biases = np.full(class_count, -np.inf)
    weights[present] = rows / scale
    biases[present] = intercepts - weights[present] @ mean
    return LinearClassifier(weights, biases)


def _folds(labels: Array, groups: Array) -> Array:
    """Return each example's fold. A group stays whole, and each class's groups take turns."""
    _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
    turns = np.argsort(np.argsort(labels[firsts], kind="stable"))
    return np.asarray(turns[numbers] % _PENALTY_FOLDS)


def choose_penalty(features: Array, labels: Array, groups: Array, class_count: int) -> float:
    """Return the C with the lowest log loss on held-out examples, in folds that split no group."""
    folds = _folds(labels, groups)
    losses = []
    for fold in np.unique(folds):
        train = folds != fold
        held_out = ~train & np.isin(labels, labels[train])
        if not held_out.any() or len(np.unique(labels[train])) < 2:
            continue
        row = []
        for c in PENALTY_GRID:
            model = fit_logistic(features[train], labels[train], class_count, c)
            scores = model.probabilities(features[held_out])
            likelihoods = scores[np.arange(len(scores)), labels[held_out]]
            row.append(-np.log(np.maximum(likelihoods, 1e-300)).sum())
        losses.append(row)
    if not losses:
        raise InputError("c=auto needs a class with training videos from 2 sources. Give a number.")
    return PENALTY_GRID[int(np.argmin(np.sum(losses, axis=0)))]
