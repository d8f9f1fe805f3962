"""The three classifiers of the CSP paper, which does not give their settings."""

import warnings
from typing import Any, Literal

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import InputError

Kind = Literal["lda", "knn", "forest"]
_NEIGHBOURS, _INNER_FOLDS = 5, 3


def group_folds(groups: Array, seed: int) -> list[Array]:
    """Masks of the examples to hold out in turn, for choices made within a training set."""
    numbers = np.unique(groups, return_inverse=True)[1]
    folds = np.random.default_rng(seed).permutation(numbers.max() + 1)[numbers] % _INNER_FOLDS
    return [folds == fold for fold in np.unique(folds)]


def has_enough(labels: Array) -> bool:
    return 2 <= len(np.unique(labels)) < len(labels)


def check_enough(labels: Array, method: str) -> None:
    if not has_enough(labels):
        raise InputError(
            f"{method} needs training videos in at least 2 classes, and 2 videos in one of them."
        )


def _untrained(kind: Kind, examples: int, seed: int) -> Any:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.neighbors import KNeighborsClassifier

    if kind == "forest":
        return RandomForestClassifier(random_state=seed)
    if kind == "knn":
        return KNeighborsClassifier(min(_NEIGHBOURS, examples), algorithm="brute")
    # There can be more features than clips.
    return LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")


class Classifier:
    """Fitted to features (examples, features), which it standardises."""

    def __init__(self, kind: Kind, features: Array, labels: Array, seed: int) -> None:
        deviation = features.std(axis=0)
        self._mean, self._scale = features.mean(axis=0), np.where(deviation > 1e-9, deviation, 1)
        self._model = _untrained(kind, len(labels), seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Only one sample|The number of unique classes")
            self._model.fit((features - self._mean) / self._scale, labels)

    def probabilities(self, features: Array, class_count: int) -> Array:
        scores = np.zeros((len(features), class_count))
        standard = (features - self._mean) / self._scale
        scores[:, self._model.classes_] = self._model.predict_proba(standard)
        return scores
