"""Common Spatial Patterns, with a clip as a trial and each pixel as a channel.

A signal is (time, channels).
"""

from collections.abc import Iterator, Sequence
from itertools import compress, product
from typing import Literal

import numpy as np

from actbench._utils.arrays import Array

Features = Literal["var", "more", "three"]
Power = Literal["variance", "sum"]

# Constant or copied channels, and fewer frames than channels, all make a covariance singular.
_MIN_SHRINKAGE = 1e-6
_MIN_VARIANCE = 1e-12
_SIGNALS_PER_PRODUCT = 64


def select_pixels(variances: Array, grid: int, count: int) -> Array:
    """Return the flat indices of the `count` most varying pixels, equally many from each cell."""
    indices = np.arange(variances.size).reshape(variances.shape)
    rows, columns = (np.array_split(np.arange(side), grid) for side in variances.shape)
    selected = []
    for down, across in product(rows, columns):
        cell = indices[np.ix_(down, across)].ravel()
        most_varying_first = np.argsort(-variances.flat[cell], kind="stable")
        selected.append(cell[most_varying_first[: count // grid**2]])
    return np.sort(np.concatenate(selected))


def normalise(signal: Array, *, centre: bool = True, unit_energy: bool = True) -> Array:
    """Return the signal less each channel's mean, and scaled to a norm of 1, as asked."""
    values = signal.astype(np.float32)
    if centre:
        values -= values.mean(axis=0)
    return values / (np.linalg.norm(values) or 1) if unit_energy else values


def covariance_sum(signals: Sequence[Array]) -> Array:
    """Return the sum of the signals' covariances, each at unit energy so none dominates."""
    total = np.zeros((signals[0].shape[1],) * 2)
    for start in range(0, len(signals), _SIGNALS_PER_PRODUCT):
        batch = signals[start : start + _SIGNALS_PER_PRODUCT]
        scaled = [signal / (np.linalg.norm(signal) or 1) for signal in batch]
        block = np.concatenate(scaled, dtype=float)
        total += block.T @ block
    return total


def contrasts(signals: Sequence[Array], labels: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the mean covariances of two classes or, with more, of each class and all the rest."""
    members = [list(compress(signals, labels == label)) for label in np.unique(labels)]
    if len(members) == 2:
        first, second = members
        yield covariance_sum(first) / len(first), covariance_sum(second) / len(second)
        return
    total = covariance_sum(signals)
    for trials in members:
        own = covariance_sum(trials)
        yield own / len(trials), (total - own) / (len(signals) - len(trials))


def shrink(covariance: Array, shrinkage: float) -> Array:
    """Return the covariance, shrunk towards that of white noise of unit energy."""
    share = max(shrinkage, _MIN_SHRINKAGE)
    result = (1 - share) * covariance
    result.flat[:: len(result) + 1] += share / len(result)
    return result


def spatial_filters(first: Array, second: Array, q: int) -> tuple[Array, Array]:
    """Solve first w = λ (first + second) w, and keep q at each end.

    Returns the filters and their patterns, each (2, q, channels). Those that pass most of the
    first class come first, and each end starts with its extreme. A pattern is what a filtered
    signal looks like in the channels.
    """
    from scipy.linalg import eigh

    both = first + second
    vectors = eigh(first, both, check_finite=False)[1].T
    filters = np.stack([vectors[::-1][:q], vectors[:q]])
    patterns = filters @ both
    peaks = np.take_along_axis(patterns, np.abs(patterns).argmax(axis=-1, keepdims=True), axis=-1)
    return filters * np.sign(peaks), patterns * np.sign(peaks)


def extract_features(
    signal: Array, filters: Array, features: Features = "var", power: Power = "variance"
) -> Array:
    """Return the log power of each filtered signal, and any minima, maxima and IQRs.

    `more` adds those of each signal, and `three` those of all their values together.
    """
    filters = filters.reshape(-1, signal.shape[1])
    filtered = signal @ filters.T
    powers = filtered.var(axis=0) if power == "variance" else np.square(filtered).sum(axis=0)
    logs = np.log(np.maximum(powers, _MIN_VARIANCE))
    if features == "var":
        return np.asarray(logs)
    if features == "three":
        filtered = (filtered / np.linalg.norm(filters, axis=1)).reshape(-1, 1)
    minimum, low, high, maximum = np.quantile(filtered, [0, 0.25, 0.75, 1], axis=0)
    return np.concatenate([logs, minimum, maximum, high - low])
