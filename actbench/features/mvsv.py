"""The multi-view super vector (Cai et al., 2014), from a mixture of probabilistic CCA.

In each component, two descriptors x and y are a shared latent z seen through loadings W, plus
private noise. So their joint covariance is free within x and within y, and of low rank between.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from actbench._utils.arrays import Array, softmax, unit_length
from actbench.features.codebooks import BaseCodebook, fit_pca, k_means, nearest_words, signed_sqrt

_CANDIDATES = 3  # of the components, by the distance to their means. The others count as 0
_EM_STEPS = 4
_PRIOR_VARIANCE = 0.5  # of whitened data. A component with few points leans towards it
_POINTS_PER_STEP = 50_000


def probabilistic_cca(covariance: Array, first: int, shared: int) -> tuple[Array, Array]:
    """Return the most likely loadings (width, shared), and the covariance that they give.

    `covariance` is that of two joined views, of which the first has `first` columns. The closed
    form is that of Bach and Jordan (2005).
    """
    x, y = slice(first), slice(first, None)
    root_x = np.linalg.cholesky(covariance[x, x])
    root_y = np.linalg.cholesky(covariance[y, y])
    between = np.linalg.solve(root_x, np.linalg.solve(root_y, covariance[y, x]).T)
    left, correlations, right = np.linalg.svd(between, full_matrices=False)
    directions = np.vstack([root_x @ left[:, :shared], root_y @ right[:shared].T])
    loadings = directions * np.sqrt(correlations[:shared])
    modelled = covariance.copy()
    modelled[x, y] = loadings[x] @ loadings[y].T
    modelled[y, x] = modelled[x, y].T
    return loadings, modelled


@dataclass(frozen=True)
class MvsvCodebook(BaseCodebook):
    """A mixture of probabilistic CCA over two joined descriptors."""

    precisions: Array  # (words, reduced, reduced)
    loadings: Array  # (words, reduced, shared)
    log_scales: Array  # (words,), the log of each weight over its Gaussian's normaliser

    @property
    def name(self) -> str:
        return "mvsv"

    def members(self, points: Array) -> Iterator[tuple[int, Array, Array, Array]]:
        """Yield each component's number, its points' rows and posteriors, and their scores.

        A score is the gradient of a point's log density with respect to the component's mean.
        """
        candidates, _ = nearest_words(points, self.means, _CANDIDATES)
        order = np.argsort(candidates.ravel(), kind="stable")
        words, starts = np.unique(candidates.ravel()[order], return_index=True)
        logs = np.empty(candidates.shape)
        found = []
        for word, places in zip(words, np.split(order, starts[1:]), strict=False):
            rows = places // candidates.shape[1]
            offsets = points[rows] - self.means[word]
            scores = offsets @ self.precisions[word]
            logs.flat[places] = self.log_scales[word] - np.einsum("nd,nd->n", offsets, scores) / 2
            found.append((word, places, rows, scores))
        posteriors = softmax(logs).round(6).astype(np.float32).ravel()  # no denormals
        for word, places, rows, scores in found:
            yield word, rows, posteriors[places], scores

    def statistics(self, descriptors: Array) -> Array:
        """Return each component's sums of 1, the scores and their squares, by posterior."""
        sums = np.zeros((len(self.means), 1 + 2 * self.means.shape[1]))
        for word, _, posteriors, scores in self.members(self.project(descriptors)):
            sums[word] = np.hstack([posteriors.sum(), posteriors @ scores, posteriors @ scores**2])
        return sums

    def vector(self, statistics: Array) -> Array:
        """Return the shared part, and the gradients of the private means and variances."""
        counts, scores, squares = np.split(statistics, [1, 1 + self.means.shape[1]], axis=1)
        information = np.diagonal(self.precisions, axis1=1, axis2=2)
        latent = np.einsum("kd,kds->ks", scores, self.loadings)  # the sum of each point's E[z]
        of_means = scores / np.sqrt(information)
        of_variances = (squares / information - counts) / np.sqrt(2)
        by_word = np.hstack([latent, of_means, of_variances])
        return unit_length(signed_sqrt(by_word).ravel())


def _fit_component(points: Array, posteriors: Array, first: int, shared: int) -> list[Array]:
    """Return the mean, precision, loadings and log scale of one component."""
    width = points.shape[1]
    size = posteriors.sum(dtype=float)
    mean = posteriors @ points / max(size, 1e-3)
    offsets = points - mean
    scatter = (offsets.T * posteriors) @ offsets
    covariance = (scatter + width * _PRIOR_VARIANCE * np.eye(width)) / (size + width)
    loadings, modelled = probabilistic_cca(covariance, first, shared)
    log_scale = np.log(size + 1) - np.linalg.slogdet(modelled)[1] / 2
    return [mean, np.linalg.inv(modelled), loadings, log_scale]


def fit_mvsv(x: Array, y: Array, words: int, seed: int) -> MvsvCodebook:
    """Return the mixture for two views of the same uint8 samples, each whitened to half.

    It starts from k-means and a CCA within each cluster, and then takes a few steps of EM.
    """
    from scipy.linalg import block_diag

    centres, axes, views = zip(
        *(fit_pca(view, view.shape[1] // 2, whiten=True) for view in (x, y)), strict=True
    )
    points = np.hstack(views)
    first = views[0].shape[1]
    shared = min(view.shape[1] for view in views) // 2
    means = k_means(points, words, np.random.default_rng(seed))
    parts = np.array_split(np.arange(len(points)), len(points) // _POINTS_PER_STEP + 1)
    nearest = np.concatenate([nearest_words(points[part], means, 1)[0][:, 0] for part in parts])
    clusters = [np.flatnonzero(nearest == word) for word in np.unique(nearest)]
    members = [(rows, np.ones(len(rows), np.float32)) for rows in clusters]
    for step in range(_EM_STEPS + 1):
        fitted = [_fit_component(points[rows], weights, first, shared) for rows, weights in members]
        arrays = [np.array(parameter, np.float32) for parameter in zip(*fitted, strict=True)]
        codebook = MvsvCodebook(np.concatenate(centres), block_diag(*axes), *arrays)
        if step < _EM_STEPS:
            members = _assign(codebook, points, parts)
    return codebook


def _assign(codebook: MvsvCodebook, points: Array, parts: list[Array]) -> list[tuple[Array, Array]]:
    """Return the rows and posteriors of each component that has any points."""
    rows_by_word: dict[int, list[Array]] = defaultdict(list)
    posteriors_by_word: dict[int, list[Array]] = defaultdict(list)
    for part in parts:
        for word, rows, posteriors, _ in codebook.members(points[part]):
            rows_by_word[word].append(part[rows])
            posteriors_by_word[word].append(posteriors)
    return [
        (np.concatenate(rows_by_word[word]), np.concatenate(posteriors_by_word[word]))
        for word in rows_by_word
    ]
