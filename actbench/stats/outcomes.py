"""Scores broken down by independent group, with their intervals and detectable gaps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from actbench._utils.arrays import Array
from actbench.stats.seeds import SeedNoise, t_critical

ROUNDING = 1e-9  # relative
POWER = 0.8  # the chance of finding a gap that is called detectable
INTERVAL_LEVEL = 0.05  # intervals are at 95%, whatever the level of the test


@dataclass(frozen=True)
class Outcomes:
    """What each independent group of videos, or each block, adds to each method's score."""

    shares: Array  # (groups, methods): a method's score is the sum of its column
    weights: Array  # (groups,): the shares of a method that scores 1 everywhere
    seeds: SeedNoise  # of each method's score
    kind: str = "source groups"

    @classmethod
    def of_blocks(cls, table: Array, seeds: SeedNoise | None = None) -> Self:
        """Return the outcomes of a (blocks, methods) table, with each block as a group."""
        blocks, methods = table.shape
        return cls(
            shares=table / blocks,
            weights=np.full(blocks, 1 / blocks),
            seeds=seeds or SeedNoise.zeros(methods),
        )

    def select(self, methods: Sequence[int]) -> "Outcomes":
        """Return the outcomes of the methods at these indices."""
        return replace(self, shares=self.shares[:, methods], seeds=self.seeds.select(methods))

    def group_gaps(self, first: int, second: int) -> Array:
        """Return what each group adds to the first method's lead over the second."""
        return differences(self.shares[:, first], self.shares[:, second])


@dataclass(frozen=True)
class Gaps:
    """The gap in score within each of several pairs of methods, and how it would vary."""

    values: Array  # (pairs,): above 0 where the first method is ahead
    group_variances: Array  # (pairs,): had other groups been drawn
    group_dof: float
    seeds: SeedNoise

    @classmethod
    def of(cls, outcomes: Outcomes, pairs: Array) -> Self:
        """Return the gaps of (pairs, 2) indices of methods."""
        values = []
        variances = []
        for first, second in pairs:
            group_gaps = outcomes.group_gaps(first, second)
            values.append(group_gaps.sum())
            variances.append(_group_variance(group_gaps, outcomes.weights))
        return cls(
            values=np.array(values),
            group_variances=np.array(variances),
            group_dof=_group_dof(outcomes.weights),
            seeds=outcomes.seeds.of_gaps(pairs),
        )

    def margins(self, level: float, efficiency: float = 1.0) -> Array:
        """Return how far groups and seeds move each gap, either way, with a chance of `level`.

        `efficiency` is that of the test, relative to a t test.
        """
        errors = np.sqrt(self.group_variances / efficiency)
        group_margins = t_critical(self.group_dof, level) * errors
        return np.asarray(np.hypot(group_margins, self.seeds.margins(level)))

    def detectable(self, level: float, efficiency: float = 1.0) -> Array:
        """Return the smallest true gaps that a test at `level` finds with a chance of `POWER`.

        It is NaN for two methods that differ by the same amount everywhere, as they show no
        noise to estimate it from.
        """
        threshold = self.margins(level, efficiency)
        shortfall = self.margins(2 * (1 - POWER), efficiency)
        has_noise = threshold > 1e-9 * np.abs(self.values)
        return np.where(has_noise, threshold + shortfall, np.nan)


def differences(a: Array, b: Array) -> Array:
    """Return `a - b`, with 0 where the two differ only in their last bits."""
    gaps = a - b
    return np.where(np.abs(gaps) <= ROUNDING * np.abs(b), 0.0, gaps)


def _group_variance(shares: Array, weights: Array) -> float:
    """Return the variance that the sum of the shares would have over other draws of groups."""
    residuals = shares - weights * shares.sum()
    groups = len(weights)
    return float(residuals @ residuals * groups / (groups - 1))


def _effective_groups(weights: Array) -> float:
    """Return the effective number of groups, which is low if a few hold most of the videos."""
    return float(1 / (weights @ weights))


def _group_dof(weights: Array) -> float:
    return max(_effective_groups(weights) - 1, 1)


def mean_interval(values: Array) -> tuple[float, float]:
    """Return Student's 95% interval for the mean of independent values."""
    if len(values) < 2:
        return -math.inf, math.inf
    error = values.std(ddof=1) / math.sqrt(len(values))
    margin = t_critical(len(values) - 1, INTERVAL_LEVEL) * error
    return float(values.mean() - margin), float(values.mean() + margin)


def accuracy_interval(shares: Array, weights: Array, videos: int) -> tuple[float, float]:
    """Return Wilson's 95% interval for an accuracy, at the groups' effective sample size."""
    if len(weights) < 2:
        return 0.0, 1.0
    accuracy = float(np.clip(shares.sum(), 0, 1))
    video_variance = accuracy * (1 - accuracy)
    if video_variance < 1e-9:
        effective_n = _effective_groups(weights)
    else:
        variance = max(_group_variance(shares, weights), video_variance / videos)
        effective_n = video_variance / variance
    shrinkage = float(t_critical(_group_dof(weights), INTERVAL_LEVEL)) ** 2 / effective_n
    centre = (accuracy + shrinkage / 2) / (1 + shrinkage)
    margin = math.sqrt(shrinkage * video_variance + shrinkage**2 / 4) / (1 + shrinkage)
    return max(centre - margin, 0), min(centre + margin, 1)


@dataclass(frozen=True)
class Blocks:
    """A table of scores for the tests that rank methods within each row."""

    kind: str  # in the plural
    names: list[str]
    values: Array  # (blocks, methods)
    dependence: str = ""  # why the blocks can give no verdict, if they are not independent
