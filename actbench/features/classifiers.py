"""The three classifiers of the CSP paper, which does not give their settings."""

import warnings
from typing import Any, Literal

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import InputError

ClassifierKind = Literal["lda", "knn", "forest"]
_NEIGHBOURS = 5
_INNER_FOLDS = 3


def group_folds(groups: Array, seed: int) -> list[Array]:
    """Return a mask of the examples to hold out for each fold. No group is split.

    These folds are for choices made within a training set.
    """
    numbers = np.unique(groups, return_inverse=True)[1]
    folds = np.random.default_rng(seed).permutation(numbers.max() + 1)[numbers] % _INNER_FOLDS
    return [folds == fold for fold in np.unique(folds)]


def has_enough(labels: Array) -> bool:
    """Return whether there are two classes, and two examples of one of them."""
    return 2 <= len(np.unique(labels)) < len(labels)


def check_enough(labels: Array, method: str) -> None:
    """Raise, in the method's name, if the labels are too few to fit a classifier to."""
    if not has_enough(labels):
        raise InputError(
            f"{method} needs training videos in at least 2 classes, and 2 videos in one of them."
        )


def _make_estimator(kind: ClassifierKind, examples: int, seed: int) -> Any:
    """Return an unfitted scikit-learn classifier, for that many training examples."""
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
    """A classifier, fitted when it is made to features (examples, features) that it scales."""

    def __init__(self, kind: ClassifierKind, features: Array, labels: Array, seed: int) -> None:
        deviation = features.std(axis=0)
        self._mean = features.mean(axis=0)
        self._scale = np.where(deviation > 1e-9, deviation, 1)
        self._model = _make_estimator(kind, len(labels), seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Only one sample|The number of unique classes")
            self._model.fit((features - self._mean) / self._scale, labels)

    def probabilities(self, features: Array, class_count: int) -> Array:
        """Return (examples, class_count). A class with no training example gets 0."""
        scores = np.zeros((len(features), class_count))
        standardised = (features - self._mean) / self._scale
        scores[:, self._model.classes_] = self._model.predict_proba(standardised)
        return scores
