"""Friedman's test, and Nemenyi's comparison of all pairs (Demšar, 2006)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from actbench._utils.arrays import Array

# Averages that are equal on paper can differ in their last bits.
_TIE_DECIMALS = 12


@dataclass(frozen=True)
class Nemenyi:
    blocks: int
    alpha: float
    statistic: float  # Friedman's chi-squared, corrected for ties
    p: float
    critical_difference: float
    ranks: Array  # the mean for each method; 1 is best
    p_values: Array  # (methods, methods)

    @property
    def better(self) -> Array:
        """(methods, methods). A pair counts only once Friedman has found a difference somewhere."""
        ahead = self.ranks[:, None] < self.ranks
        return np.asarray(ahead & (self.p_values < self.alpha) & (self.p < self.alpha))

    @property
    def too_few_blocks(self) -> bool:
        """Whether even the same order in every block would fall short."""
        freedom = len(self.ranks) - 1
        min_p = stats.chi2.sf(self.blocks * freedom, freedom)
        return bool(self.critical_difference > freedom or min_p >= self.alpha)

    @property
    def f_statistic(self) -> float | None:
        """Iman and Davenport's. It is unbounded, and so None, if every block has the same order."""
        room = self.blocks * (len(self.ranks) - 1) - self.statistic
        return (self.blocks - 1) * self.statistic / room if room > 1e-9 else None

    @property
    def f_p(self) -> float:
        freedom = len(self.ranks) - 1
        statistic = math.inf if self.f_statistic is None else self.f_statistic
        return float(stats.f.sf(statistic, freedom, freedom * (self.blocks - 1)))


def nemenyi(table: Array, alpha: float = 0.05) -> Nemenyi:
    """`table` is (blocks, methods), and higher is better."""
    blocks, methods = table.shape
    if blocks < 2 or methods < 2 or not np.isfinite(table).all():
        raise ValueError("The table needs 2 blocks, 2 methods and a number in every cell.")
    scales = np.abs(table).max(axis=1, keepdims=True)
    ranks = stats.rankdata(-(table / np.where(scales, scales, 1)).round(_TIE_DECIMALS), axis=1)
    means, middle = ranks.mean(axis=0), (methods + 1) / 2
    # Dividing by the ranks' own variance is the tie correction.
    variance = ((ranks - middle) ** 2).sum() / (blocks * (methods - 1))
    statistic = blocks * ((means - middle) ** 2).sum() / variance if variance else 0.0
    error = math.sqrt(methods * (methods + 1) / (12 * blocks))
    # Each p-value is an integral, and many gaps are equal.
    gaps, places = np.unique(
        np.abs(means[:, None] - means).round(_TIE_DECIMALS), return_inverse=True
    )
    return Nemenyi(
        blocks=blocks,
        alpha=alpha,
        statistic=float(statistic),
        p=float(stats.chi2.sf(statistic, methods - 1)),
        critical_difference=float(stats.studentized_range.isf(alpha, methods, np.inf) * error),
        ranks=means,
        p_values=stats.studentized_range.sf(gaps / error, methods, np.inf)[places],
    )
