"""From a video's many descriptors to one vector: bags of words, Fisher and super vectors."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from actbench._utils.arrays import Array, softmax, unit_length

CodebookKind = Literal["bow", "fv"]

_ROWS_PER_PRODUCT = 2048
_K_MEANS_STEPS = 8
_EM_STEPS = 25
_MIN_EM_GAIN = 0.01
_MIN_VARIANCE = 0.01  # of whitened data
_MIN_LOG_RATIO = -30  # smaller posteriors would be denormal numbers, which are slow

_HYBRID_NEIGHBOURS = 5
_COUNT_WEIGHT = 0.1  # beside the residuals

_MVSV_CANDIDATES = 3  # of the components, by the distance to their means. The others count as 0
_MVSV_EM_STEPS = 4
_MVSV_PRIOR_VARIANCE = 0.5  # of whitened data. A component with few points leans towards it
_MVSV_POINTS_PER_STEP = 50_000


@dataclass(frozen=True)
class BaseCodebook(ABC):
    """Encodes some columns of a video's descriptors as one vector, starting with a PCA."""

    centre: Array  # (width,)
    axes: Array  # (width, reduced)
    means: Array  # (words, reduced)

    @property
    @abstractmethod
    def name(self) -> str:
        """What its vectors are called in the cache."""

    def arrays(self) -> dict[str, Array]:
        """Return its arrays by name, to be saved."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def project(self, descriptors: Array) -> Array:
        """Return descriptors (n, width) as points (n, reduced)."""
        return np.asarray((descriptors.astype(np.float32) - self.centre) @ self.axes)

    @abstractmethod
    def statistics(self, descriptors: Array) -> Array:
        """Return sums over descriptors (n, width), which add up over the parts of a video."""

    @abstractmethod
    def vector(self, statistics: Array) -> Array:
        """Return a video's vector, from the sum of its statistics."""


@dataclass(frozen=True)
class Codebook(BaseCodebook):
    """Has words or, if it has variances, diagonal Gaussians."""

    variances: Array | None = None
    weights: Array | None = None

    @property
    def name(self) -> str:
        return "bow" if self.variances is None else "fv"

    def statistics(self, descriptors: Array) -> Array:
        """Return counts (words, 1), or the Gaussians' moments (words, 1 + 2 * reduced)."""
        points = self.project(descriptors)
        if self.variances is None or self.weights is None:
            counts = np.bincount(_nearest_word(points, self.means), minlength=len(self.means))
            return counts[:, None]
        return _gaussian_sums(points, self.means, self.variances, self.weights)[0]

    def vector(self, statistics: Array) -> Array:
        """Return the words' shares, or the improved Fisher vector (Perronnin et al., 2010)."""
        if self.variances is None:
            return np.asarray(statistics.ravel() / max(statistics.sum(), 1))
        return unit_length(_signed_sqrt(self.gradients(statistics).ravel()))

    def gradients(self, statistics: Array) -> Array:
        """Return each Gaussian's gradients of its means and variances, (words, 2 * reduced)."""
        assert self.variances is not None
        assert self.weights is not None
        counts, firsts, seconds = _split_moments(statistics)
        of_means = (firsts - counts * self.means) / np.sqrt(self.variances)
        squares = seconds - 2 * self.means * firsts + counts * self.means**2
        of_variances = (squares / self.variances - counts) / np.sqrt(2)
        return np.asarray(np.hstack([of_means, of_variances]) / np.sqrt(self.weights)[:, None])


@dataclass(frozen=True)
class HybridCodebook(Codebook):
    """A Fisher vector beside a super-vector code (Peng et al., 2016).

    The means of the Fisher vector's Gaussians are also the words of the code.
    """

    @property
    def name(self) -> str:
        return "hybrid"

    def statistics(self, descriptors: Array) -> Array:
        """Return the Gaussians' moments, and then each word's sums of 1 and x by soft vote."""
        points = self.project(descriptors)
        indices, distances = nearest_words(points, self.means, _HYBRID_NEIGHBOURS)
        votes = np.zeros((len(points), len(self.means)), np.float32)
        np.put_along_axis(votes, indices, softmax(-distances).round(6), axis=1)  # no denormals
        return np.hstack(
            [super().statistics(descriptors), votes.sum(axis=0)[:, None], votes.T @ points]
        )

    def vector(self, statistics: Array) -> Array:
        reduced = self.means.shape[1]
        moments, counts, sums = np.split(statistics, [1 + 2 * reduced, 2 + 2 * reduced], axis=1)
        code = np.hstack([_COUNT_WEIGHT * counts, sums - counts * self.means])
        # A Gaussian that next to nothing fell in must not be lifted to unit length.
        gradients = self.gradients(moments) * (moments[:, :1] > 1e-3)
        return unit_length(np.concatenate([_intra_normalised(gradients), _intra_normalised(code)]))


def fit_codebook(
    samples: Array, reduced: int, encoder: CodebookKind, words: int, seed: int
) -> Codebook:
    """Return a codebook fitted to uint8 samples (n, width), after a PCA to `reduced` columns.

    For Fisher vectors the PCA also whitens.
    """
    centre, axes, points = _fit_pca(samples, reduced, whiten=encoder == "fv")
    means = _k_means(points, words, np.random.default_rng(seed))
    if encoder == "bow":
        return Codebook(centre, axes, means)
    return Codebook(centre, axes, *_fit_mixture(points, means))


def _fit_pca(samples: Array, reduced: int, *, whiten: bool) -> tuple[Array, Array, Array]:
    """Return the centre and axes (width, reduced) of uint8 samples, and the samples on them."""
    centre = samples.mean(axis=0).astype(np.float32)
    scatter = np.zeros((len(centre),) * 2)
    for batch in _batches(samples):
        centred = batch - centre
        scatter += centred.T @ centred
    eigenvalues, eigenvectors = np.linalg.eigh(scatter / len(samples))  # in rising order
    variances = eigenvalues[::-1][:reduced]
    axes = eigenvectors[:, ::-1][:, :reduced]
    if whiten:
        axes = axes / np.sqrt(np.maximum(variances, 1))  # under one level, only rounding is left
    axes = np.ascontiguousarray(axes, np.float32)
    points = np.concatenate([(batch - centre) @ axes for batch in _batches(samples)])
    return centre, axes, points


def _k_means(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Return `count` words, or fewer for few points. Sums have a fixed order, so a seed repeats."""
    words = points[rng.choice(len(points), min(count, math.ceil(len(points) / 4)), replace=False)]
    for _ in range(_K_MEANS_STEPS):
        nearest = _nearest_word(points, words)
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


def _split_moments(sums: Array) -> list[Array]:
    """Return the sums of 1, of x and of x squared, from their joined columns."""
    return np.split(sums, [1, 1 + sums.shape[1] // 2], axis=1)


def nearest_words(points: Array, words: Array, count: int) -> tuple[Array, Array]:
    """Return the indices (n, count) of each point's nearest words, and its squared distances."""
    count = min(count, len(words))
    rows = np.arange(len(points))
    closeness = points @ words.T - (words**2).sum(axis=1) / 2
    indices = np.empty((len(points), count), int)
    distances = np.empty((len(points), count), np.float32)
    for rank in range(count):  # for a few, this is quicker than partitioning
        indices[:, rank] = closeness.argmax(axis=1)
        distances[:, rank] = -2 * closeness[rows, indices[:, rank]]
        closeness[rows, indices[:, rank]] = -np.inf
    return indices, distances + (points**2).sum(axis=1, keepdims=True)


def _nearest_word(points: Array, words: Array) -> Array:
    """Return the index of the word nearest to each point."""
    # The nearest word has the largest x.w - |w|²/2, which is one matrix product.
    planes = np.vstack([words.T, -(words**2).sum(axis=1) / 2])
    lifted = np.hstack([points, np.ones((len(points), 1), np.float32)])
    nearest = [(batch @ planes).argmax(axis=1) for batch in _batches(lifted)]
    return np.concatenate(nearest) if nearest else np.empty(0, int)


def _signed_sqrt(values: Array) -> Array:
    return np.asarray(np.sign(values) * np.sqrt(np.abs(values)))


def _intra_normalised(by_word: Array) -> Array:
    """Return (words, values) as one vector: rooted, at unit length in each word, then overall."""
    return unit_length(unit_length(_signed_sqrt(by_word)).ravel())


def _batches(rows: Array) -> list[Array]:
    return [
        rows[start : start + _ROWS_PER_PRODUCT] for start in range(0, len(rows), _ROWS_PER_PRODUCT)
    ]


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
    """The multi-view super vector (Cai et al., 2014), from a mixture of probabilistic CCA.

    In each component, two descriptors x and y are a shared latent z seen through loadings W, plus
    private noise. So their joint covariance is free within x and within y, and of low rank between.
    """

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
        candidates, _ = nearest_words(points, self.means, _MVSV_CANDIDATES)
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
        return unit_length(_signed_sqrt(by_word).ravel())


def _fit_component(points: Array, posteriors: Array, first: int, shared: int) -> list[Array]:
    """Return the mean, precision, loadings and log scale of one component."""
    width = points.shape[1]
    size = posteriors.sum(dtype=float)
    mean = posteriors @ points / max(size, 1e-3)
    offsets = points - mean
    scatter = (offsets.T * posteriors) @ offsets
    covariance = (scatter + width * _MVSV_PRIOR_VARIANCE * np.eye(width)) / (size + width)
    loadings, modelled = probabilistic_cca(covariance, first, shared)
    log_scale = np.log(size + 1) - np.linalg.slogdet(modelled)[1] / 2
    return [mean, np.linalg.inv(modelled), loadings, log_scale]


def fit_mvsv(x: Array, y: Array, words: int, seed: int) -> MvsvCodebook:
    """Return the mixture for two views of the same uint8 samples, each whitened to half.

    It starts from k-means and a CCA within each cluster, and then takes a few steps of EM.
    """
    from scipy.linalg import block_diag

    centres, axes, views = zip(
        *(_fit_pca(view, view.shape[1] // 2, whiten=True) for view in (x, y)), strict=True
    )
    points = np.hstack(views)
    first = views[0].shape[1]
    shared = min(view.shape[1] for view in views) // 2
    means = _k_means(points, words, np.random.default_rng(seed))
    parts = np.array_split(np.arange(len(points)), len(points) // _MVSV_POINTS_PER_STEP + 1)
    nearest = np.concatenate([nearest_words(points[part], means, 1)[0][:, 0] for part in parts])
    clusters = [np.flatnonzero(nearest == word) for word in np.unique(nearest)]
    members = [(rows, np.ones(len(rows), np.float32)) for rows in clusters]
    for step in range(_MVSV_EM_STEPS + 1):
        fitted = [_fit_component(points[rows], weights, first, shared) for rows, weights in members]
        arrays = [np.array(parameter, np.float32) for parameter in zip(*fitted, strict=True)]
        codebook = MvsvCodebook(np.concatenate(centres), block_diag(*axes), *arrays)
        if step < _MVSV_EM_STEPS:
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
