"""Wilcoxon's signed-rank test on pairs of methods."""

import math

import numpy as np
import scipy  # which loads scipy.stats, a second of work, only when it is used

from actbench._utils.arrays import Array
from actbench.stats.outcomes import INTERVAL_LEVEL, Gaps, Outcomes
from actbench.stats.pairwise import Family, Pairwise
from actbench.stats.seeds import SeedNoise, p_with_seeds
from actbench.stats.signflip import differences, holm, sign_flip_p

EFFICIENCY = 3 / math.pi  # relative to a t test, on normal scores
_TIE_DECIMALS = 9


def _signed_ranks(first: Array, second: Array) -> Array:
    """Return the rank of the size of each difference that is not 0, with its sign."""
    gaps = differences(first, second)
    gaps = gaps[gaps != 0]
    sizes = np.abs(gaps)
    ranks = scipy.stats.rankdata((sizes / sizes.max(initial=0)).round(_TIE_DECIMALS))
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
