"""The interval for how much one model's accuracy drops when its test videos are altered."""

import math

import numpy as np

from actbench._utils.arrays import Array
from actbench.stats.outcomes import INTERVAL_LEVEL
from actbench.stats.seeds import t_critical

# Half a group each that falls, that rises, that stays right and that stays wrong.
_ADDED_DROPS = np.array([1, -1, 0, 0])


def drop_interval(before: Array, after: Array, groups: Array) -> tuple[float, float]:
    """Return a paired 95% interval for the drop, from whether each video was and is right.

    The unit is the source group. As in Agresti and Min (2005), half a unit is added to each of the
    four outcomes, so that a few groups that happen to agree do not give an interval of no width.
    """
    _, indices = np.unique(groups, return_inverse=True)
    sizes = np.bincount(indices)
    drops = np.bincount(indices, before.astype(float) - after)
    observed = drops.sum() / sizes.sum()
    if len(sizes) < 2:
        return -1.0, 1.0
    total = sizes.sum() + 2 * sizes.mean()
    centre = drops.sum() / total
    squares = np.sum((drops - centre * sizes) ** 2)
    squares += 0.5 * np.sum((sizes.mean() * (_ADDED_DROPS - centre)) ** 2)
    effective_groups = sizes.sum() ** 2 / np.sum(sizes**2)
    margin = t_critical(effective_groups + 1, INTERVAL_LEVEL) * math.sqrt(squares) / total
    low = max(min(centre - margin, observed), -1)
    high = min(max(centre + margin, observed), 1)
    return float(low), float(high)
