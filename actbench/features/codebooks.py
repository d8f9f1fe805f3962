"""From a video's many descriptors to one vector: a bag of words, or a Fisher vector."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from actbench._utils.arrays import Array

Encoder = Literal["bow", "fv"]

_ROWS_PER_PRODUCT = 2048
_K_MEANS_STEPS, _EM_STEPS, _MIN_EM_GAIN = 8, 25, 0.01
_MIN_VARIANCE = 0.01  # of whitened data
_MIN_LOG_RATIO = -30  # smaller posteriors would be denormal numbers, which are slow


def _batches(rows: Array) -> list[Array]:
    return [
        rows[start : start + _ROWS_PER_PRODUCT] for start in range(0, len(rows), _ROWS_PER_PRODUCT)
    ]


@dataclass(frozen=True)
class Codebook:
    """For one channel: a PCA, then words or, if it has variances, diagonal Gaussians."""

    centre: Array  # (width,)
    axes: Array  # (width, reduced)
    means: Array  # (words, reduced)
    variances: Array | None = None
    weights: Array | None = None

    def arrays(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @classmethod
    def of(cls, arrays: Mapping[str, Array], prefix: str) -> "Codebook":
        return cls(**{k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)})

    def tally(self, descriptors: Array) -> Array:
        """Sums over some descriptors, which add up over a video: (words, 1 or 1 + 2 reduced)."""
        points = (descriptors.astype(np.float32) - self.centre) @ self.axes
        if self.variances is None or self.weights is None:
            return np.bincount(_nearest(points, self.means), minlength=len(self.means))[:, None]
        return _gaussian_sums(points, self.means, self.variances, self.weights)[0]

    def vector(self, tally: Array) -> Array:
        """Shares of the words, or the improved Fisher vector (Perronnin et al., 2010)."""
        if self.variances is None or self.weights is None:
            return np.asarray(tally.ravel() / max(tally.sum(), 1))
        counts, firsts, seconds = _split(tally)
        of_means = (firsts - counts * self.means) / np.sqrt(self.variances)
        squares = seconds - 2 * self.means * firsts + counts * self.means**2
        of_variances = (squares / self.variances - counts) / np.sqrt(2)
        gradient = (np.hstack([of_means, of_variances]) / np.sqrt(self.weights)[:, None]).ravel()
        rooted = np.sign(gradient) * np.sqrt(np.abs(gradient))
        return np.asarray(rooted / (np.linalg.norm(rooted) or 1))


def _split(sums: Array) -> list[Array]:
    return np.split(sums, [1, 1 + sums.shape[1] // 2], axis=1)


def _nearest(points: Array, words: Array) -> Array:
    planes = np.vstack([words.T, -(words**2).sum(axis=1) / 2])
    lifted = np.hstack([points, np.ones((len(points), 1), np.float32)])
    return np.concatenate(
        [np.empty(0, int), *((b @ planes).argmax(axis=1) for b in _batches(lifted))]
    )


def _gaussian_sums(
    points: Array, means: Array, variances: Array, weights: Array
) -> tuple[Array, float]:
    """Each Gaussian's sums of 1, x and x squared, by posterior. Also the log likelihood."""
    constants = np.log(weights) - (np.log(variances) + means**2 / variances).sum(axis=1) / 2
    planes = np.vstack([constants, (means / variances).T, -0.5 / variances.T]).astype(np.float32)
    sums, likelihood = np.zeros(planes.T.shape), 0.0
    for batch in _batches(points):
        powers = np.hstack([np.ones((len(batch), 1), np.float32), batch, batch**2])
        posteriors = powers @ planes
        posteriors -= (peaks := posteriors.max(axis=1, keepdims=True))
        np.exp(np.maximum(posteriors, _MIN_LOG_RATIO, out=posteriors), out=posteriors)
        totals = posteriors.sum(axis=1, keepdims=True)
        sums += posteriors.T @ (powers / totals)
        likelihood += float((peaks + np.log(totals)).sum())
    return sums, likelihood


def _k_means(points: Array, count: int, random: np.random.Generator) -> Array:
    """Summed in a fixed order, so that a seed repeats. Few points get fewer words."""
    words = points[random.choice(len(points), min(count, -(-len(points) // 4)), replace=False)]
    for _ in range(_K_MEANS_STEPS):
        nearest = _nearest(points, words)
        sizes = np.bincount(nearest, minlength=len(words))
        sums = np.column_stack([np.bincount(nearest, column, len(words)) for column in points.T])
        words[sizes > 0] = sums[sizes > 0] / sizes[sizes > 0, None]
    return words


def _mixture(points: Array, means: Array) -> tuple[Array, Array, Array]:
    variances, weights, before = np.ones_like(means), np.full(len(means), 1 / len(means)), -np.inf
    for _ in range(_EM_STEPS):
        sums, likelihood = _gaussian_sums(points, means, variances, weights)
        counts, firsts, seconds = _split(sums)
        counts += 1e-3  # a Gaussian may have lost all its points
        means, weights = firsts / counts, counts[:, 0] / counts.sum()
        variances = np.maximum(seconds / counts - means**2, _MIN_VARIANCE)
        if likelihood - before < _MIN_EM_GAIN * len(points):
            break
        before = likelihood
    return means, variances, weights


def fit_codebook(samples: Array, reduced: int, encoder: Encoder, words: int, seed: int) -> Codebook:
    """`samples` is uint8 (n, width). Fisher vectors get a whitened PCA."""
    centre = samples.mean(axis=0).astype(np.float32)
    scatter = np.zeros((len(centre),) * 2)
    for batch in _batches(samples):
        scatter += (centred := batch - centre).T @ centred
    spreads, axes = (
        each[..., ::-1][..., :reduced] for each in np.linalg.eigh(scatter / len(samples))
    )
    if encoder == "fv":
        axes = axes / np.sqrt(np.maximum(spreads, 1))  # under one level, only rounding is left
    axes = np.ascontiguousarray(axes, np.float32)
    points = np.concatenate([(batch - centre) @ axes for batch in _batches(samples)])
    means = _k_means(points, words, np.random.default_rng(seed))
    return Codebook(centre, axes, *(_mixture(points, means) if encoder == "fv" else [means]))
