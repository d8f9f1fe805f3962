"""Tests of ranks (Demšar, 2006): Wilcoxon's, and Friedman's with its post-hoc tests."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy  # which loads scipy.stats, a second of work, only when it is used

from actbench._utils.arrays import Array
from actbench.stats.outcomes import INTERVAL_LEVEL, Gaps, Outcomes, differences
from actbench.stats.paired import Family, Pairwise, holm, sign_flip_p
from actbench.stats.seeds import SeedNoise, normal_p, p_with_seeds, z_critical

EFFICIENCY = 3 / math.pi  # relative to a t test, on normal scores
# Averages that are equal on paper can differ in their last bits.
_GAP_DECIMALS = 9
_SCORE_DECIMALS = 12


def _signed_ranks(first: Array, second: Array) -> Array:
    """Return the rank of the size of each difference that is not 0, with its sign."""
    gaps = differences(first, second)
    gaps = gaps[gaps != 0]
    sizes = np.abs(gaps)
    ranks = scipy.stats.rankdata((sizes / sizes.max(initial=0)).round(_GAP_DECIMALS))
    return np.asarray(np.sign(gaps) * ranks)


def wilcoxon(
    table: Array,
    alpha: float = 0.05,
    *,
    seeds: SeedNoise | None = None,
    baseline: int | None = None,
) -> Pairwise:
    """Run the signed-rank test on each pair of methods, with Holm's correction.

    Blocks in which a pair is level are dropped, and equal differences share their rank.
    A lead is a sum of signed ranks.

    Args:
        table: (blocks, methods) scores, of which higher is better.
        alpha: the chance of any false verdict.
        seeds: the noise of each column's mean. It changes verdicts, and no statistic.
        baseline: the one column to test the others against.
    """
    blocks, methods = table.shape
    family = Family(methods, baseline)
    pairs = family.pairs
    leads = np.empty(len(pairs))
    unadjusted = np.empty(len(pairs))
    for index, (first, second) in enumerate(pairs):
        ranks = _signed_ranks(table[:, first], table[:, second])
        leads[index] = ranks.sum()
        unadjusted[index] = sign_flip_p(ranks)

    gaps = Gaps.of(Outcomes.of_blocks(table, seeds), pairs)
    with_seeds = p_with_seeds(unadjusted, np.sign(leads) * gaps.values, gaps.seeds)
    detectable_gaps = gaps.detectable(alpha / len(pairs), EFFICIENCY)
    p_values = family.matrix(holm(unadjusted), diagonal=1)
    return Pairwise(
        family=family,
        blocks=blocks,
        alpha=alpha,
        leads=family.matrix(leads, diagonal=0, signed=True),
        unadjusted=family.matrix(unadjusted, diagonal=1),
        p_values=p_values,
        p_values_without_seeds=p_values,
        p_values_with_seeds=family.matrix(holm(with_seeds), diagonal=1),
        margins=family.matrix(gaps.margins(INTERVAL_LEVEL), diagonal=0),
        detectable_gaps=family.matrix(detectable_gaps, diagonal=np.nan),
    )


@dataclass(frozen=True)
class Nemenyi(Pairwise):
    """The findings of Friedman's test and its post-hoc test. A lead is a gap in mean rank."""

    statistic: float  # Friedman's chi-squared, corrected for ties
    p: float
    critical_difference: float
    ranks: Array  # the mean for each method; 1 is best
    exact_p: float | None  # of Friedman's test on two methods, which is the sign test

    def _wins(self, p_values: Array) -> Array:
        """As for any test, but only once Friedman's has found a difference somewhere."""
        # For two methods chi-squared is too bold: it is wrong once in 8 times with 4 blocks.
        p = max(self.p, self.exact_p or 0)
        return np.asarray(super()._wins(p_values) & (p < self.alpha))

    @property
    def too_few_blocks(self) -> bool:
        """Whether even the same order in every block would fall short."""
        dof = len(self.ranks) - 1
        min_p = scipy.stats.chi2.sf(self.blocks * dof, dof)
        if self.exact_p is not None and super().too_few_blocks:
            return True
        return bool(self.critical_difference > dof or min_p >= self.alpha)

    @property
    def f_statistic(self) -> float | None:
        """Iman and Davenport's F. It is unbounded, and so None, if all blocks have one order."""
        denominator = self.blocks * (len(self.ranks) - 1) - self.statistic
        if denominator <= 1e-9:
            return None
        return (self.blocks - 1) * self.statistic / denominator

    @property
    def f_p(self) -> float:
        """The p-value of Iman and Davenport's F."""
        dof = len(self.ranks) - 1
        statistic = math.inf if self.f_statistic is None else self.f_statistic
        return float(scipy.stats.f.sf(statistic, dof, dof * (self.blocks - 1)))


def _block_ranks(table: Array) -> Array:
    """Return each method's rank within each block, from 1 for the highest score."""
    scales = np.abs(table).max(axis=1, keepdims=True)
    scaled = table / np.where(scales, scales, 1)
    return np.asarray(scipy.stats.rankdata(-scaled.round(_SCORE_DECIMALS), axis=1))


def _friedman_statistic(ranks: Array) -> float:
    """Return Friedman's chi-squared, corrected for ties. SciPy's refuses two methods."""
    blocks, methods = ranks.shape
    centred = ranks - (methods + 1) / 2
    # Dividing by the ranks' own variance is the tie correction.
    variance = (centred**2).sum() / (blocks * (methods - 1))
    if not variance:
        return 0.0
    return float(blocks * (centred.mean(axis=0) ** 2).sum() / variance)


@cache
def _level_per_pair(family: Family, alpha: float) -> float:
    """Return the uncorrected p-value below which a pair differs."""
    if family.baseline is not None:
        return alpha / (family.methods - 1)
    critical_range = scipy.stats.studentized_range.isf(alpha, family.methods, np.inf)
    return float(normal_p(critical_range / math.sqrt(2)))


def _corrected(unadjusted: Array, family: Family) -> Array:
    """Return p-values corrected by the studentized range, or against a baseline by Bonferroni."""
    if family.baseline is not None:
        return np.asarray(np.minimum(unadjusted * (family.methods - 1), 1))
    ranges = math.sqrt(2) * z_critical(unadjusted)
    return np.asarray(scipy.stats.studentized_range.sf(ranges, family.methods, np.inf))


def _nemenyi_p_values(ranks: Array, pairs: Array) -> Array:
    # Importing it takes a second, as it brings seaborn and statsmodels.
    from scikit_posthocs import posthoc_nemenyi_friedman

    matrix = posthoc_nemenyi_friedman(ranks).to_numpy()
    return np.asarray(matrix[pairs[:, 0], pairs[:, 1]])


def nemenyi(
    table: Array,
    alpha: float = 0.05,
    *,
    seeds: SeedNoise | None = None,
    baseline: int | None = None,
) -> Nemenyi:
    """Run Friedman's test, and then Nemenyi's on each pair of methods.

    Args:
        table: (blocks, methods) scores, of which higher is better.
        alpha: the chance of any false verdict.
        seeds: the noise of each column's mean. It changes verdicts, and no statistic.
        baseline: the one column to test the others against, by Bonferroni and Dunn's test.
    """
    blocks, methods = table.shape
    if blocks < 2 or methods < 2 or not np.isfinite(table).all():
        raise ValueError("The table needs 2 blocks, 2 methods and a number in every cell.")
    family = Family(methods, baseline)
    pairs = family.pairs
    ranks = _block_ranks(table)
    statistic = _friedman_statistic(ranks)

    mean_ranks = ranks.mean(axis=0)
    leads = mean_ranks[pairs[:, 1]] - mean_ranks[pairs[:, 0]]
    lead_error = math.sqrt(methods * (methods + 1) / (6 * blocks))
    unadjusted = normal_p(leads / lead_error)
    if baseline is None:
        p_values = _nemenyi_p_values(ranks, pairs)
    else:
        p_values = _corrected(unadjusted, family)

    gaps = Gaps.of(Outcomes.of_blocks(table, seeds), pairs)
    with_seeds = p_with_seeds(unadjusted, np.sign(leads) * gaps.values, gaps.seeds)
    is_noisy = gaps.seeds.variances > 0
    corrected_with_seeds = p_values.copy()
    corrected_with_seeds[is_noisy] = _corrected(with_seeds[is_noisy], family)

    level = _level_per_pair(family, alpha)
    # Ranking within blocks loses more than signed ranks do, and most with few methods.
    detectable_gaps = gaps.detectable(level, EFFICIENCY * methods / (methods + 1))
    return Nemenyi(
        family=family,
        blocks=blocks,
        alpha=alpha,
        leads=family.matrix(leads, diagonal=0, signed=True),
        unadjusted=family.matrix(unadjusted, diagonal=1),
        p_values=family.matrix(p_values, diagonal=1),
        p_values_without_seeds=family.matrix(p_values, diagonal=1),
        p_values_with_seeds=family.matrix(corrected_with_seeds, diagonal=1),
        margins=family.matrix(gaps.margins(INTERVAL_LEVEL), diagonal=0),
        detectable_gaps=family.matrix(detectable_gaps, diagonal=np.nan),
        statistic=statistic,
        p=float(scipy.stats.chi2.sf(statistic, methods - 1)),
        critical_difference=float(z_critical(level) * lead_error),
        ranks=mean_ranks,
        exact_p=sign_flip_p(ranks[:, 0] - ranks[:, 1]) if methods == 2 else None,
    )
