"""The paired test by source group, and what all tests on pairs of methods share."""

import math
from dataclasses import dataclass

import numpy as np

from actbench._utils.arrays import Array
from actbench.stats.outcomes import INTERVAL_LEVEL, ROUNDING, Gaps, Outcomes
from actbench.stats.seeds import p_with_seeds

MAX_EXACT_TERMS = 24


def _signed_sums(terms: Array) -> Array:
    """Return the sum of the terms under every choice of their signs."""
    sums = np.zeros(1)
    for term in terms:
        sums = np.concatenate([sums - term, sums + term])
    return sums


def sign_flip_p(terms: Array) -> float:
    """Return the chance that random signs give a sum at least as far from 0 as that of `terms`.

    It is never sampled, so it has no floor that a correction for many pairs could run into.
    """
    sizes = np.abs(terms[terms != 0])
    observed = abs(terms.sum()) - ROUNDING * sizes.sum()
    if observed <= 0:
        return 1.0
    if len(sizes) > MAX_EXACT_TERMS:
        # The sum moves in steps of twice a term, hence the correction for continuity.
        return math.erfc(max(observed - sizes.min(), 0) / math.sqrt(2 * (sizes**2).sum()))
    # Meet in the middle: list the sums of each half, and count the pairs that are high enough.
    left = _signed_sums(sizes[::2])
    right = np.sort(_signed_sums(sizes[1::2]))
    as_high = (len(right) - np.searchsorted(right, observed - left)).sum()
    return float(2 * as_high / 2 ** len(sizes))


def holm(p_values: Array) -> Array:
    """Return p-values with Holm's step-down correction for their number."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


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


def paired(outcomes: Outcomes, alpha: float = 0.05, *, baseline: int | None = None) -> Pairwise:
    """Test the gap in score within each pair of methods, or against the `baseline` alone.

    Under the null hypothesis, each group's difference could as well have had the other sign.
    The p-values allow for seeds, and have Holm's correction.
    """
    groups, methods = outcomes.shares.shape
    family = Family(methods, baseline)
    pairs = family.pairs
    gaps = Gaps.of(outcomes, pairs)
    flip_p_values = np.array([sign_flip_p(outcomes.group_gaps(*pair)) for pair in pairs])
    unadjusted = p_with_seeds(flip_p_values, np.abs(gaps.values), gaps.seeds)
    p_values = family.matrix(holm(unadjusted), diagonal=1)
    return Pairwise(
        family=family,
        blocks=groups,
        alpha=alpha,
        leads=family.matrix(gaps.values, diagonal=0, signed=True),
        unadjusted=family.matrix(unadjusted, diagonal=1),
        p_values=p_values,
        p_values_without_seeds=family.matrix(holm(flip_p_values), diagonal=1),
        p_values_with_seeds=p_values,
        margins=family.matrix(gaps.margins(INTERVAL_LEVEL), diagonal=0),
        detectable_gaps=family.matrix(gaps.detectable(alpha / len(pairs)), diagonal=np.nan),
    )
