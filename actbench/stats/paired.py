"""A paired test in which the unit is the source group, since its clips are alike."""

import numpy as np

from actbench.stats.outcomes import INTERVAL_LEVEL, Gaps, Outcomes
from actbench.stats.pairwise import Family, Pairwise
from actbench.stats.seeds import p_with_seeds
from actbench.stats.signflip import holm, sign_flip_p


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
