"""Recognises the rows and columns of a user's table that summarise the others."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

import numpy as np

from actbench._utils.arrays import Array
from actbench.readers.number_cells import is_number, to_float
from actbench.readers.roles import words

_SUMMARY_WORD = re.compile(
    r"means?|avg|average|median|(sub)?totals?|sum|overall|all|std?|sd|se|sem|stdd?ev|stderr|var"
    r"|variance|deviation|min|max|minimum|maximum|ranks?|wins?|ties|losses|best|count|ci"
)
_QUALIFIER_WORD = re.compile(
    r"grand|standard|dev|error|err|acc\w*|top|score|of|no|num|weighted|macro|geo\w*|[pwtl]|value"
)
_COINCIDENCE = 1e-3  # a match that is less likely than this to be chance needs no name


def has_summary_word(name: str) -> bool:
    """Return whether a name has a word such as `mean`, as the dataset Total-Text also has."""
    return any(map(_SUMMARY_WORD.fullmatch, words(name)))


def is_summary_name(name: str) -> bool:
    """Return whether a name says nothing but that, as `Std. dev.` and `Mean top-1` do."""
    others = [word for word in words(name) if not _SUMMARY_WORD.fullmatch(word)]
    if others in (["p", "value"], ["w", "t", "l"]):
        return True
    return has_summary_word(name) and all(map(_QUALIFIER_WORD.fullmatch, others))


def _last_digit(cell: str) -> float:
    """Return the worth of a number's last digit, such as 0.01 for 1.17."""
    digits = re.sub(r"[%\s]", "", cell).replace("\N{MINUS SIGN}", "-").replace(",", ".")
    exponent = int(Decimal(digits).as_tuple().exponent)
    return float(10.0 ** max(-300, min(exponent, 0)))


def _statistics(values: Array) -> Iterator[tuple[str, Array]]:
    """Yield the usual summaries of each column of (items, columns) values."""
    from scipy.stats import rankdata  # which every command would otherwise wait a second for

    yield "mean", values.mean(axis=0)
    yield "sum", values.sum(axis=0)
    for ddof in (1, 0):
        deviation = values.std(axis=0, ddof=ddof)
        yield "standard deviation", deviation
        yield "standard error", deviation / np.sqrt(len(values))
        yield "variance", deviation**2
    for signed in (-values, values):
        yield "mean rank", rankdata(signed, axis=1).mean(axis=0)
        wins = signed == signed.min(axis=1, keepdims=True)
        yield "count of wins", wins.sum(axis=0)
        yield "count of wins", wins[wins.sum(axis=1) == 1].sum(axis=0)


def _picks(values: Array) -> Iterator[tuple[str, Array]]:
    """Yield summaries that are among the values, so that a true score may well equal them."""
    yield "median", np.median(values, axis=0)
    yield "minimum", values.min(axis=0)
    yield "maximum", values.max(axis=0)


def matching_statistic(
    cells: Sequence[str], values: Array, is_named: bool
) -> tuple[str, bool] | None:
    """Return the statistic of (items, columns) values that the cells equal, to their last digit.

    With it comes whether the match is beyond chance. `is_named` says that the cells are called
    a summary, which makes any match enough.
    """
    if len(values) < 2 or not all(map(is_number, cells)):
        return None
    found = np.array([to_float(cell) for cell in cells])
    if not np.isfinite(found).all():
        return None
    # A spreadsheet drops final zeros, so the finest cell shows the precision.
    digit = min(_last_digit(cell) for cell in cells)
    # A summary may have been computed before the scores were rounded.
    slack = 1.0 if is_named and digit < 1 else 0.51
    tolerance = np.maximum(slack * digit, 1e-6 * np.abs(found))
    with np.errstate(all="ignore"):
        statistics = [*_statistics(values), *(_picks(values) if is_named else ())]
        errors = [np.max(np.abs(found - expected) / tolerance) for _, expected in statistics]
        spread = np.maximum(np.ptp(np.vstack([values, found]), axis=0), digit)
    nearest = int(np.argmin(np.nan_to_num(errors, nan=np.inf)))
    if not errors[nearest] <= 1:
        return None
    chance = np.prod(np.minimum(1, 2 * tolerance / spread))
    return statistics[nearest][0], bool(is_named or chance < _COINCIDENCE)
