"""The result of testing each pair of methods by itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from actbench._utils.arrays import Array
from actbench.stats.signflip import holm


@dataclass(frozen=True)
class Pairwise:
    """Each array is (methods, methods)."""

    blocks: int
    alpha: float
    leads: Array  # above 0 where the row's method is ahead of the column's
    unadjusted: Array
    p_values: Array  # after Holm's correction
    margins: Array  # half of a 95% interval for the lead, or NaN

    @classmethod
    def of(
        cls,
        test: Callable[[int, int], tuple[float, float, float]],
        shape: tuple[int, ...],
        alpha: float,
    ) -> Self:
        """`test` gives the lead, p-value and margin of two columns of a (blocks, methods) table."""
        blocks, methods = shape
        pairs = np.triu_indices(methods, 1)
        leads, p_values, margins = np.array(
            [test(*pair) for pair in combinations(range(methods), 2)]
        ).T

        def square(values: Array, diagonal: float, mirrored_sign: int = 1) -> Array:
            matrix = np.full((methods, methods), diagonal)
            matrix[pairs], matrix.T[pairs] = values, mirrored_sign * values + 0.0
            return matrix

        matrices = square(leads, 0.0, -1), square(p_values, 1.0), square(holm(p_values), 1.0)
        return cls(blocks, alpha, *matrices, square(margins, 0.0))

    @property
    def better(self) -> Array:
        return np.asarray((self.p_values < self.alpha) & (self.leads > 0))

    @property
    def too_few_blocks(self) -> bool:
        """Whether even a win in every block would fall short."""
        return 2.0 ** (1 - self.blocks) * math.comb(len(self.leads), 2) >= self.alpha
