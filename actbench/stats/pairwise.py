"""The result of a test on pairs of methods."""

from dataclasses import dataclass

import numpy as np

from actbench._utils.arrays import Array


@dataclass(frozen=True)
class Family:
    """The pairs of methods that are tested, and that a correction therefore covers."""

    methods: int
    baseline: int | None = None  # the method that each other one is tested against

    @property
    def pairs(self) -> Array:
        """The (pairs, 2) indices: every pair, or else those that hold the baseline."""
        pairs = np.column_stack(np.triu_indices(self.methods, 1))
        if self.baseline is None:
            return pairs
        return np.asarray(pairs[(pairs == self.baseline).any(axis=1)])

    @property
    def mask(self) -> Array:
        """A (methods, methods) matrix that is true for the pairs that are tested."""
        return np.asarray(self.matrix(np.ones(len(self.pairs)), diagonal=0) == 1)

    def matrix(self, values: Array, diagonal: float, signed: bool = False) -> Array:
        """Return one value a pair as a (methods, methods) matrix, with NaN for untested pairs.

        A `signed` value changes its sign when the two methods change places.
        """
        first, second = self.pairs.T
        matrix = np.full((self.methods, self.methods), np.nan)
        matrix[first, second] = values
        matrix[second, first] = 0.0 - values if signed else values  # never -0.0
        np.fill_diagonal(matrix, diagonal)
        return matrix


@dataclass(frozen=True)
class Pairwise:
    """A test's findings. Each array is (methods, methods), with NaN for an untested pair."""

    family: Family
    blocks: int
    alpha: float
    leads: Array  # the test's statistic: above 0 where the row's method is ahead of the column's
    unadjusted: Array  # the test's p-values before the correction for many pairs
    p_values: Array  # and after it
    p_values_without_seeds: Array  # corrected: verdicts about the trained models rest on these
    p_values_with_seeds: Array  # corrected: verdicts about methods rest on these
    margins: Array  # half of a 95% interval for the gap in score
    detectable_gaps: Array  # in score; NaN where it cannot be estimated

    def _wins(self, p_values: Array) -> Array:
        return np.asarray((p_values < self.alpha) & (self.leads > 0))

    @property
    def better(self) -> Array:
        """A matrix that is true where the row's method beats the column's, allowing for seeds."""
        return self._wins(self.p_values_with_seeds)

    @property
    def better_models(self) -> Array:
        """The same for the models that were trained, whatever other seeds would give."""
        return self._wins(np.fmin(self.p_values_without_seeds, self.p_values_with_seeds))

    @property
    def too_few_blocks(self) -> bool:
        """Whether even a win in every block would fall short."""
        return 2.0 ** (1 - self.blocks) * len(self.family.pairs) >= self.alpha
