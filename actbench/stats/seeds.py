"""How chance in training enters a test.

A lucky seed lifts a method on every video and class at once. A test over videos or classes
takes that for skill, so the variance between seeds has to be added to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from actbench._utils.arrays import Array

_MIN_P = 1e-100
_BISECTIONS = 36


@dataclass(frozen=True)
class SeedNoise:
    """The variance that seeds give to each of several scores, or to each of several gaps."""

    variances: Array  # of a mean over seeds; 0 with one seed
    dofs: Array  # the degrees of freedom of each variance; infinite with one seed

    @classmethod
    def zeros(cls, count: int) -> Self:
        """Return the noise of `count` scores that no seed changes."""
        return cls(variances=np.zeros(count), dofs=np.full(count, np.inf))

    def select(self, indices: Sequence[int]) -> "SeedNoise":
        """Return the noise of the scores at these indices."""
        return SeedNoise(self.variances[list(indices)], self.dofs[list(indices)])

    def of_gaps(self, pairs: Array) -> "SeedNoise":
        """Return the noise of the gap within each of the (pairs, 2) pairs of scores."""
        variances = self.variances[pairs]
        dofs = self.dofs[pairs]
        # Two seeds can agree by chance. Uncapped, the other method's many seeds would then
        # lend their degrees of freedom to a variance that is far too small.
        capped_dofs = np.minimum(satterthwaite_dof(variances, dofs), 2 * dofs.min(axis=1))
        return SeedNoise(variances.sum(axis=1), capped_dofs)

    def margins(self, level: float) -> Array:
        """Return how far seeds alone move each score, either way, with a chance of `level`."""
        return np.asarray(t_critical(self.dofs, level) * np.sqrt(self.variances))


def t_critical(dof: Array | float, level: Array | float) -> Array:
    """Return the value that Student's t passes, either way, with a chance of `level`."""
    return np.asarray(-special.stdtrit(dof, level / 2))


def z_critical(level: Array | float) -> Array:
    """Return the value that a standard normal passes, either way, with a chance of `level`."""
    return np.asarray(-special.ndtri(level / 2))


def normal_p(z: Array) -> Array:
    """Return the two-sided p-value of a standard normal statistic."""
    return np.asarray(2 * special.ndtr(-np.abs(z)))


def satterthwaite_dof(variances: Array, dofs: Array) -> Array:
    """Return the degrees of freedom of each row's sum of variances (Satterthwaite, 1946)."""
    totals = variances.sum(axis=1, keepdims=True)
    shares = variances / np.where(totals > 0, totals, 1)
    with np.errstate(divide="ignore"):
        return np.asarray(1 / (shares**2 / dofs).sum(axis=1))


def p_with_seeds(p_values: Array, gaps: Array, noise: SeedNoise) -> Array:
    """Return a test's p-values once the variance between seeds is allowed for.

    A gap is significant at a level if it passes the test's own margin and the seeds' margin,
    added in quadrature. The test's margin is the one that its p-value implies, so this serves
    rank tests too. Each margin keeps its own critical value: pooled degrees of freedom would
    reject too often with two or three seeds. A gap with no seed variance keeps its p-value.

    Args:
        p_values: (pairs,) two-sided and not corrected for many comparisons.
        gaps: (pairs,) in the score, and above 0 where that favours the method that the test does.
        noise: that of the gaps.
    """
    adjusted = np.where(noise.variances > 0, 1.0, p_values)
    to_solve = (noise.variances > 0) & (gaps > 0) & (p_values < 1)
    if not to_solve.any():
        return adjusted
    test_z = z_critical(np.maximum(p_values[to_solve], _MIN_P))
    seed_t = gaps[to_solve] / np.sqrt(noise.variances[to_solve])
    dofs = noise.dofs[to_solve]

    # Find the strictest level, as a normal quantile, at which the gap is still significant.
    low = np.zeros_like(test_z)
    high = test_z
    for _ in range(_BISECTIONS):
        z = (low + high) / 2
        is_significant = np.hypot(z / test_z, t_critical(dofs, normal_p(z)) / seed_t) < 1
        low = np.where(is_significant, z, low)
        high = np.where(is_significant, high, z)
    adjusted[to_solve] = normal_p(low)
    return adjusted
