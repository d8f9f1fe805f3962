"""The hybrid of a Fisher vector and a super-vector code (Peng et al., 2016)."""

from dataclasses import dataclass

import numpy as np

from actbench._utils.arrays import Array, softmax
from actbench.features.codebooks import Codebook, nearest_words, signed_root, unit_length

NEIGHBOURS = 5
_COUNT_WEIGHT = 0.1  # beside the residuals


def _normalised(by_word: Array) -> Array:
    """Return (words, values) as one vector: rooted, at unit length in each word, then overall."""
    return unit_length(unit_length(signed_root(by_word)).ravel())


@dataclass(frozen=True)
class HybridCodebook(Codebook):
    """Gaussians for the Fisher vector, whose means are also the words of the super-vector code."""

    @property
    def name(self) -> str:
        return "hybrid"

    def tally(self, descriptors: Array) -> Array:
        """Return the Gaussians' moments, and then each word's sums of 1 and x by soft vote."""
        points = self.project(descriptors)
        indices, distances = nearest_words(points, self.means, NEIGHBOURS)
        votes = np.zeros((len(points), len(self.means)), np.float32)
        np.put_along_axis(votes, indices, softmax(-distances).round(6), axis=1)  # no denormals
        return np.hstack([super().tally(descriptors), votes.sum(axis=0)[:, None], votes.T @ points])

    def vector(self, tally: Array) -> Array:
        reduced = self.means.shape[1]
        moments, counts, sums = np.split(tally, [1 + 2 * reduced, 2 + 2 * reduced], axis=1)
        code = np.hstack([_COUNT_WEIGHT * counts, sums - counts * self.means])
        # A Gaussian that next to nothing fell in must not be lifted to unit length.
        gradients = self.gradients(moments) * (moments[:, :1] > 1e-3)
        return unit_length(np.concatenate([_normalised(gradients), _normalised(code)]))
