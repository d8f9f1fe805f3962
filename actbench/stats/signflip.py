"""The sign-flip test that the paired and Wilcoxon tests rest on, and Holm's correction."""

import math

import numpy as np

from actbench._utils.arrays import Array

MAX_EXACT_TERMS = 24
_ROUNDING = 1e-9  # relative


def _signed_sums(terms: Array) -> Array:
    sums = np.zeros(1)
    for term in terms:
        sums = np.concatenate([sums - term, sums + term])
    return sums


def differences(a: Array, b: Array) -> Array:
    """Values that are equal on paper can differ in their last bits."""
    return np.where(np.isclose(a, b, rtol=_ROUNDING, atol=0), 0.0, a - b)


def sign_flip_p(terms: Array) -> float:
    """The chance that random signs give a sum at least as far from 0 as that of `terms`.

    It is never sampled, so it has no floor that a correction for many pairs could run into.
    """
    sizes = np.abs(terms[terms != 0])
    reach = abs(terms.sum()) - _ROUNDING * sizes.sum()
    if reach <= 0:
        return 1.0
    if len(sizes) > MAX_EXACT_TERMS:
        # The sum moves in steps of twice a term, hence the correction for continuity.
        return math.erfc(max(reach - sizes.min(), 0) / math.sqrt(2 * (sizes**2).sum()))
    left, right = _signed_sums(sizes[::2]), np.sort(_signed_sums(sizes[1::2]))
    as_high = (len(right) - np.searchsorted(right, reach - left)).sum()
    return float(2 * as_high / 2 ** len(sizes))


def holm(p_values: Array) -> Array:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
