"""The sign-flip test that the paired and Wilcoxon tests rest on, and Holm's correction."""

import math

import numpy as np

from actbench._utils.arrays import Array

MAX_EXACT_TERMS = 24
_ROUNDING = 1e-9  # relative


def _signed_sums(terms: Array) -> Array:
    """Return the sum of the terms under every choice of their signs."""
    sums = np.zeros(1)
    for term in terms:
        sums = np.concatenate([sums - term, sums + term])
    return sums


def differences(a: Array, b: Array) -> Array:
    """Return `a - b`, with 0 where the two differ only in their last bits."""
    gaps = a - b
    return np.where(np.abs(gaps) <= _ROUNDING * np.abs(b), 0.0, gaps)


def sign_flip_p(terms: Array) -> float:
    """Return the chance that random signs give a sum at least as far from 0 as that of `terms`.

    It is never sampled, so it has no floor that a correction for many pairs could run into.
    """
    sizes = np.abs(terms[terms != 0])
    observed = abs(terms.sum()) - _ROUNDING * sizes.sum()
    if observed <= 0:
        return 1.0
    if len(sizes) > MAX_EXACT_TERMS:
        # The sum moves in steps of twice a term, hence the correction for continuity.
        return math.erfc(max(observed - sizes.min(), 0) / math.sqrt(2 * (sizes**2).sum()))
    # Meet in the middle: list the sums of each half, and count the pairs that are high enough.
    left = _signed_sums(sizes[::2])
    right = np.sort(_signed_sums(sizes[1::2]))
    as_high = (len(right) - np.searchsorted(right, observed - left)).sum()
    return float(2 * as_high / 2 ** len(sizes))


def holm(p_values: Array) -> Array:
    """Return p-values with Holm's step-down correction for their number."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
