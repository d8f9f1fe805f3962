"""A paired test and intervals in which the unit is the source group, since its clips are alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from actbench._utils.arrays import Array
from actbench.stats.pairwise import Pairwise
from actbench.stats.signflip import differences, sign_flip_p

_UPPER_TAIL = 0.975


@dataclass(frozen=True)
class Outcomes:
    shares: Array  # (groups, methods): a method's score is the sum of its column
    weights: Array  # (groups,): the shares of a method that scores 1 everywhere
    seed_variances: Array  # (methods,): of the score, which is a mean over seeds
    seed_counts: Array  # (methods,)

    @classmethod
    def of_blocks(cls, table: Array) -> "Outcomes":
        """Each row of (blocks, methods) as a group."""
        blocks, methods = table.shape
        return cls(table / blocks, np.full(blocks, 1 / blocks), np.zeros(methods), np.ones(methods))

    def only(self, methods: Sequence[int]) -> "Outcomes":
        return replace(
            self,
            shares=self.shares[:, methods],
            seed_variances=self.seed_variances[list(methods)],
            seed_counts=self.seed_counts[list(methods)],
        )


def _group_variance(shares: Array, weights: Array) -> float:
    """Of the sum of the shares, if other groups had been drawn."""
    residuals, groups = shares - weights * shares.sum(), len(weights)
    return float(residuals @ residuals * groups / (groups - 1))


def _effective_groups(weights: Array) -> float:
    """Fewer than there are, when a few large ones hold most of the videos."""
    return float(1 / (weights @ weights))


def _freedom(variances: Array, freedoms: Array) -> float:
    """Satterthwaite's, for a sum of estimated variances."""
    shares = variances / (variances.sum() or 1)
    return float(1 / max((shares**2 / np.maximum(freedoms, 1)).sum(), 1e-9))


def paired(outcomes: Outcomes, alpha: float = 0.05) -> Pairwise:
    """Under the null hypothesis, each group's difference could as well have had the other sign."""
    group_freedom = _effective_groups(outcomes.weights) - 1

    def test(a: int, b: int) -> tuple[float, float, float]:
        gaps = differences(outcomes.shares[:, a], outcomes.shares[:, b])
        lead, p = gaps.sum(), sign_flip_p(gaps)
        seeds, seed_freedoms = outcomes.seed_variances[[a, b]], outcomes.seed_counts[[a, b]] - 1
        if seeds.any():
            # Luck in training moves all groups together, which flipping them one by one misses.
            variances = np.array([gaps @ gaps, *seeds])
            freedom = _freedom(variances, np.array([math.inf, *seed_freedoms]))
            p = max(p, 2 * special.stdtr(freedom, -abs(lead) / math.sqrt(variances.sum())))
        variances = np.array([_group_variance(gaps, outcomes.weights), *seeds])
        freedom = _freedom(variances, np.array([group_freedom, *seed_freedoms]))
        return lead, p, special.stdtrit(freedom, _UPPER_TAIL) * math.sqrt(variances.sum())

    return Pairwise.of(test, outcomes.shares.shape, alpha)


def mean_interval(values: Array) -> tuple[float, float]:
    """Student's, at 95%."""
    error = values.std(ddof=1) / math.sqrt(len(values))
    margin = special.stdtrit(len(values) - 1, _UPPER_TAIL) * error
    return float(values.mean() - margin), float(values.mean() + margin)


def accuracy_interval(shares: Array, weights: Array, videos: int) -> tuple[float, float]:
    """Wilson's, at 95%, for the number of independent videos that the groups are worth."""
    if len(weights) < 2:
        return 0.0, 1.0
    score, groups = min(float(shares.sum()), 1), _effective_groups(weights)
    if (spread := score * (1 - score)) < 1e-9:
        worth = groups
    else:
        worth = spread / max(_group_variance(shares, weights), spread / videos)
    pull = special.stdtrit(max(groups - 1, 1), _UPPER_TAIL) ** 2 / worth
    centre, margin = score + pull / 2, math.sqrt(pull * spread + pull**2 / 4)
    return max(float((centre - margin) / (1 + pull)), 0), min(
        float((centre + margin) / (1 + pull)), 1
    )
