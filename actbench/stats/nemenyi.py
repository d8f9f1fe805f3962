"""Friedman's test, and Nemenyi's comparison of all pairs (Demšar, 2006)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from actbench.arrays import Array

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

    def differ(self, a: int, b: int) -> bool:
        """A pair counts only once Friedman has found a difference somewhere."""
        return bool(self.p < self.alpha and self.p_values[a, b] < self.alpha)


def nemenyi(table: Array, alpha: float = 0.05) -> Nemenyi:
    """`table` is (blocks, methods), and higher is better."""
    blocks, methods = table.shape
    if blocks < 2 or methods < 2 or not np.isfinite(table).all():
        raise ValueError("The table needs 2 blocks, 2 methods and a number in every cell.")
    ranks = stats.rankdata(-table.round(_TIE_DECIMALS), axis=1)
    means, middle = ranks.mean(axis=0), (methods + 1) / 2
    # Dividing by the ranks' own variance is the tie correction.
    variance = ((ranks - middle) ** 2).sum() / (blocks * (methods - 1))
    statistic = blocks * ((means - middle) ** 2).sum() / variance if variance else 0.0
    error = math.sqrt(methods * (methods + 1) / (12 * blocks))
    gaps = np.abs(means[:, None] - means)
    return Nemenyi(
        blocks=blocks,
        alpha=alpha,
        statistic=float(statistic),
        p=float(stats.chi2.sf(statistic, methods - 1)),
        critical_difference=float(stats.studentized_range.isf(alpha, methods, np.inf) * error),
        ranks=means,
        p_values=stats.studentized_range.sf(gaps / error, methods, np.inf),
    )
