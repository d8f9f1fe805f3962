"""From a video's many descriptors to one vector: a bag of words, or a Fisher vector."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from actbench._utils.arrays import Array

Encoder = Literal["bow", "fv"]

_ROWS_PER_PRODUCT = 2048
_K_MEANS_STEPS = 8
_EM_STEPS = 25
_MIN_EM_GAIN = 0.01
_MIN_VARIANCE = 0.01  # of whitened data
_MIN_LOG_RATIO = -30  # smaller posteriors would be denormal numbers, which are slow


def _batches(rows: Array) -> list[Array]:
    return [
        rows[start : start + _ROWS_PER_PRODUCT] for start in range(0, len(rows), _ROWS_PER_PRODUCT)
    ]


@dataclass(frozen=True)
class Codebook:
    """Encodes one channel: a PCA, then words or, if it has variances, diagonal Gaussians."""

    centre: Array  # (width,)
    axes: Array  # (width, reduced)
    means: Array  # (words, reduced)
    variances: Array | None = None
    weights: Array | None = None

    def arrays(self) -> dict[str, Array]:
        """Return its arrays by name, to be saved."""
        return {name: value for name, value in vars(self).items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str) -> "Codebook":
        """Return the codebook whose arrays were saved under names with that prefix."""
        return cls(**{k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)})

    def tally(self, descriptors: Array) -> Array:
        """Return sums over descriptors (n, width), which add up over the parts of a video.

        For words they are counts (words, 1), and for Gaussians moments (words, 1 + 2 * reduced).
        """
        points = (descriptors.astype(np.float32) - self.centre) @ self.axes
        if self.variances is None or self.weights is None:
            return np.bincount(_nearest_words(points, self.means), minlength=len(self.means))[
                :, None
            ]
        return _gaussian_sums(points, self.means, self.variances, self.weights)[0]

    def vector(self, tally: Array) -> Array:
        """Return the words' shares, or the improved Fisher vector (Perronnin et al., 2010)."""
        if self.variances is None or self.weights is None:
            return np.asarray(tally.ravel() / max(tally.sum(), 1))
        counts, firsts, seconds = _split_moments(tally)
        of_means = (firsts - counts * self.means) / np.sqrt(self.variances)
        squares = seconds - 2 * self.means * firsts + counts * self.means**2
        of_variances = (squares / self.variances - counts) / np.sqrt(2)
        gradient = (np.hstack([of_means, of_variances]) / np.sqrt(self.weights)[:, None]).ravel()
        rooted = np.sign(gradient) * np.sqrt(np.abs(gradient))
        return np.asarray(rooted / (np.linalg.norm(rooted) or 1))


def _split_moments(sums: Array) -> list[Array]:
    """Return the sums of 1, of x and of x squared, from their joined columns."""
    return np.split(sums, [1, 1 + sums.shape[1] // 2], axis=1)


def _nearest_words(points: Array, words: Array) -> Array:
    # The nearest word has the largest x.w - |w|²/2, which is one matrix product.
    """Return the index of the word nearest to each point."""
    planes = np.vstack([words.T, -(words**2).sum(axis=1) / 2])
    lifted = np.hstack([points, np.ones((len(points), 1), np.float32)])
    nearest = [(batch @ planes).argmax(axis=1) for batch in _batches(lifted)]
    return np.concatenate(nearest) if nearest else np.empty(0, int)


def _gaussian_sums(
    points: Array, means: Array, variances: Array, weights: Array
) -> tuple[Array, float]:
    """Return each Gaussian's sums of 1, x and x squared by posterior, and the log likelihood."""
    constants = np.log(weights) - (np.log(variances) + means**2 / variances).sum(axis=1) / 2
    planes = np.vstack([constants, (means / variances).T, -0.5 / variances.T]).astype(np.float32)
    sums = np.zeros(planes.T.shape)
    likelihood = 0.0
    for batch in _batches(points):
        powers = np.hstack([np.ones((len(batch), 1), np.float32), batch, batch**2])
        posteriors = powers @ planes
        peaks = posteriors.max(axis=1, keepdims=True)
        posteriors -= peaks
        np.exp(np.maximum(posteriors, _MIN_LOG_RATIO, out=posteriors), out=posteriors)
        totals = posteriors.sum(axis=1, keepdims=True)
        sums += posteriors.T @ (powers / totals)
        likelihood += float((peaks + np.log(totals)).sum())
    return sums, likelihood


def _k_means(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Return `count` words, or fewer for few points. Sums have a fixed order, so a seed repeats."""
    words = points[rng.choice(len(points), min(count, math.ceil(len(points) / 4)), replace=False)]
    for _ in range(_K_MEANS_STEPS):
        nearest = _nearest_words(points, words)
        sizes = np.bincount(nearest, minlength=len(words))
        sums = np.column_stack([np.bincount(nearest, column, len(words)) for column in points.T])
        words[sizes > 0] = sums[sizes > 0] / sizes[sizes > 0, None]
    return words


def _fit_mixture(points: Array, means: Array) -> tuple[Array, Array, Array]:
    """Return the means, variances and weights of diagonal Gaussians, by EM from those means."""
    variances = np.ones_like(means)
    weights = np.full(len(means), 1 / len(means))
    last_likelihood = -np.inf
    for _ in range(_EM_STEPS):
        sums, likelihood = _gaussian_sums(points, means, variances, weights)
        counts, firsts, seconds = _split_moments(sums)
        counts += 1e-3  # a Gaussian may have lost all its points
        means = firsts / counts
        weights = counts[:, 0] / counts.sum()
        variances = np.maximum(seconds / counts - means**2, _MIN_VARIANCE)
        if likelihood - last_likelihood < _MIN_EM_GAIN * len(points):
            break
        last_likelihood = likelihood
    return means, variances, weights


def fit_codebook(samples: Array, reduced: int, encoder: Encoder, words: int, seed: int) -> Codebook:
    """Return a codebook fitted to uint8 samples (n, width), after a PCA to `reduced` columns.

    For Fisher vectors the PCA also whitens.
    """
    centre = samples.mean(axis=0).astype(np.float32)
    scatter = np.zeros((len(centre),) * 2)
    for batch in _batches(samples):
        centred = batch - centre
        scatter += centred.T @ centred
    eigenvalues, eigenvectors = np.linalg.eigh(scatter / len(samples))  # in rising order
    variances = eigenvalues[::-1][:reduced]
    axes = eigenvectors[:, ::-1][:, :reduced]
    if encoder == "fv":
        axes = axes / np.sqrt(np.maximum(variances, 1))  # under one level, only rounding is left
    axes = np.ascontiguousarray(axes, np.float32)
    points = np.concatenate([(batch - centre) @ axes for batch in _batches(samples)])
    means = _k_means(points, words, np.random.default_rng(seed))
    if encoder == "bow":
        return Codebook(centre, axes, means)
    return Codebook(centre, axes, *_fit_mixture(points, means))
