"""Wilcoxon's signed-rank test on each pair of methods."""

import math

import numpy as np
from scipy import stats

from actbench._utils.arrays import Array
from actbench.stats.pairwise import Pairwise
from actbench.stats.signflip import differences, sign_flip_p

_TIE_DECIMALS = 9


def wilcoxon(table: Array, alpha: float = 0.05) -> Pairwise:
    """`table` is (blocks, methods), and higher is better. A lead is a sum of signed ranks.

    Blocks in which a pair is level are dropped, and equal differences share their rank.
    """

    def test(a: int, b: int) -> tuple[float, float, float]:
        gaps = differences(table[:, a], table[:, b])
        sizes = np.abs(gaps := gaps[gaps != 0])
        ranks = np.sign(gaps) * stats.rankdata((sizes / sizes.max(initial=0)).round(_TIE_DECIMALS))
        return ranks.sum(), sign_flip_p(ranks), math.nan

    return Pairwise.of(test, table.shape, alpha)
