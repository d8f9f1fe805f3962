"""Common Spatial Patterns, with a clip as a trial and each pixel as a channel.

A signal is (time, channels).
"""

from collections.abc import Iterator, Sequence
from itertools import compress, product

import numpy as np

from actbench._utils.arrays import Array

# Constant or copied channels, and fewer frames than channels, all make a covariance singular.
_MIN_SHRINKAGE = 1e-6
_MIN_VARIANCE = 1e-12
_SIGNALS_PER_PRODUCT = 64


def select_pixels(variances: Array, grid: int, count: int) -> Array:
    """Flat indices of the `count` most varying pixels, equally many from each of the cells."""
    indices = np.arange(variances.size).reshape(variances.shape)
    rows, columns = (np.array_split(np.arange(side), grid) for side in variances.shape)
    cells = (indices[np.ix_(down, across)].ravel() for down, across in product(rows, columns))
    best = (c[np.argsort(-variances.flat[c], kind="stable")[: count // grid**2]] for c in cells)
    return np.sort(np.concatenate(list(best)))


def centred(signal: Array, unit_energy: bool) -> Array:
    moving = signal.astype(np.float32)
    moving -= moving.mean(axis=0)
    return moving / (np.linalg.norm(moving) or 1) if unit_energy else moving


def covariance_sum(signals: Sequence[Array]) -> Array:
    """Over centred signals, each scaled to unit energy so that none outweighs the others."""
    total = np.zeros((signals[0].shape[1],) * 2)
    for start in range(0, len(signals), _SIGNALS_PER_PRODUCT):
        some = signals[start : start + _SIGNALS_PER_PRODUCT]
        block = np.concatenate([each / (np.linalg.norm(each) or 1) for each in some], dtype=float)
        total += block.T @ block
    return total


def contrasts(signals: Sequence[Array], labels: Array) -> Iterator[tuple[Array, Array]]:
    """The mean covariances of two classes. Of more, those of each class and of all the rest."""
    members = [list(compress(signals, labels == label)) for label in np.unique(labels)]
    if len(members) == 2:
        yield tuple(covariance_sum(each) / len(each) for each in members)  # type: ignore[misc]
        return
    total = covariance_sum(signals)
    for each in members:
        own = covariance_sum(each)
        yield own / len(each), (total - own) / (len(signals) - len(each))


def shrunk(covariance: Array, shrinkage: float) -> Array:
    """Towards white noise of unit energy."""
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

    vectors = eigh(first, both := first + second, check_finite=False)[1].T
    filters = np.stack([vectors[::-1][:q], vectors[:q]])
    patterns = filters @ both
    peaks = np.take_along_axis(patterns, np.abs(patterns).argmax(axis=-1, keepdims=True), axis=-1)
    return filters * np.sign(peaks), patterns * np.sign(peaks)


def describe(signal: Array, filters: Array, more: bool) -> Array:
    """The log variance of each filtered signal and, if `more`, its minimum, maximum and IQR."""
    filtered = signal @ filters.reshape(-1, signal.shape[1]).T
    variances = np.log(np.maximum(filtered.var(axis=0), _MIN_VARIANCE))
    if not more:
        return np.asarray(variances)
    least, low, high, most = np.quantile(filtered, [0, 0.25, 0.75, 1], axis=0)
    return np.concatenate([variances, least, most, high - low])
